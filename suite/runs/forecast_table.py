"""Prints what a dry run found."""

from datetime import timedelta

from rich.filesize import decimal

from shiftbench.suite.core.quantities import compact
from shiftbench.suite.runs.forecast import Forecast


def print_forecast(lines: list[Forecast], jobs: int) -> None:
    """Padded by hand: a table library takes a minute over 100,000 lines."""
    table = [["Task", "Agent", "Seeds", "Done", "Conditions", "Train FLOPs", "Time", "Memory"]]
    for line in lines:
        row = [line.task, line.label, _seeds(line.seeds), _seeds(line.done), str(line.conditions)]
        costs = [compact(line.train_flops), _time(line.seconds), decimal(int(line.peak_bytes))]
        costs = ["~" * line.borrowed + cost for cost in costs]
        table.append(row + (costs if line.seconds else [""] * 3))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table))

    runs, done = (sum(len(getattr(line, key)) for line in lines) for key in ("seeds", "done"))
    print(f"\n{runs:,} runs: {done:,} already done, {runs - done:,} to do.")
    if any(line.borrowed for line in lines):
        print("~ marks the costs of the same agent's last variant on the task.")
    if done < runs:
        workers, seconds = min(jobs, runs - done), sum(line.seconds for line in lines)
        flops, peak = sum(line.train_flops for line in lines), max(x.peak_bytes for x in lines)
        print(
            f"Estimated: {compact(flops)} FLOPs of training, {_time(seconds / workers)} on "
            f"{workers} CPU core{'s' * (workers > 1)}, and at most {decimal(int(peak))} of memory "
            "for each worker."
        )


def _seeds(seeds: list[int]) -> str:
    if len(seeds) > 2 and seeds == list(range(seeds[0], seeds[0] + len(seeds))):
        return f"{seeds[0]}-{seeds[-1]}"
    return ",".join(map(str, seeds[:6])) + (f",... ({len(seeds)})" if len(seeds) > 6 else "")


def _time(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e12))))
