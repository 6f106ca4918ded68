"""Keeps a command going when its stdout or stderr is closed, full or no longer read."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import IO, Any, cast


class _Guarded:
    """A stream that notes a failed write in `errors`, and discards all output from then on."""

    def __init__(self, stream: IO[Any], errors: list[OSError]) -> None:
        self._stream, self._errors = stream, errors

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return _Guarded(found, self._errors) if name == "buffer" else found

    def write(self, content: Any) -> int:
        with self._noting_errors():
            self._stream.write(content)
        return len(content)

    def flush(self) -> None:
        with self._noting_errors():
            self._stream.flush()

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._errors.append(error)
            # Python flushes the stream again as it exits, which must not fail.
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Lets a command finish its work and keep its exit status if nobody reads what it prints.

    If stdout fails for another reason, such as a full disk, it ends with one line and status 2.
    """
    errors: list[OSError] = []
    with ExitStack() as stack:
        out, err = (
            stream or stack.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
            for stream in (sys.stdout, sys.stderr)
        )
        stack.enter_context(redirect_stdout(cast(IO[str], _Guarded(out, errors))))
        stack.enter_context(redirect_stderr(cast(IO[str], _Guarded(err, []))))
        try:
            yield
        finally:
            sys.stdout.flush()
            if errors and not isinstance(errors[0], BrokenPipeError):
                print(f"error: cannot write to stdout: {errors[0].strerror}", file=sys.stderr)
                raise SystemExit(2)
