"""Draws an episode of a saved policy as a GIF."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.jax_settings import FLOAT32
from shiftbench.suite.core.settings import describe
from shiftbench.suite.core.task import Sketch
from shiftbench.suite.engine.deployment import watch
from shiftbench.suite.runs.policies import Code, find_policy, own_copy, restore_policy
from shiftbench.suite.scenario.building import TaskBuilder, rebuild_task
from shiftbench.suite.shifts.selection import ShiftKeys
from shiftbench.suite.store.folder import write_atomically

SIZE = 560
MOST_FRAMES = 200
FRAME_MILLISECONDS = 50

_OVERSAMPLING = 2
_CAPTION = 24
_INKS = "#d5d9df", "#0173b2", "#029e73", "#d55e00"
"""The colour of each of Sketch's tones."""


@FLOAT32.applied()
def render(
    folder: str | Path,
    out: str | Path,
    condition: Mapping[str, Any] | None = None,
    /,
    *,
    episode: int = 0,
    code: Code = (),
    **columns: Any,
) -> None:
    """Writes test episode `episode` of the run that `columns` choose, under `condition`.

    For example, `render("results", "big.gif", {"n_agents": 256}, label="skarl")`. Of several
    seeds it takes the lowest. `code` is as in `load_policy`.
    """
    if Path(out).suffix.lower() != ".gif" or not 0 <= episode < 2**31:
        raise InputError(f"{out}, episode {episode}: needs a .gif file and an episode from 0")
    changes = dict(condition or {})
    run, entry = find_policy(folder, code, columns, any_seed=True)
    config = entry.config
    recorded = {name: file for each in entry.conditions for name, file in each.shift_files.items()}
    files = {name: own_copy(file, code) for name, file in recorded.items() if name in changes}
    builder = TaskBuilder(config.task, ShiftKeys.of(files | config.shift_files, Path()), Path())
    task, shifts = builder.deployed(rebuild_task(config.task, config, Path()), changes)
    policy = restore_policy(run, config, Path())
    every = -(-task.spec.test_horizon // MOST_FRAMES)
    seen = watch(policy, task, shifts, entry.seed, episode, every)
    sketches = [each for each in seen if isinstance(each, Sketch)]
    frames = _draw(sketches) if sketches else [Image.fromarray(np.asarray(each)) for each in seen]
    caption = f"{entry.label} on {Path(config.task).name} {describe(entry.variant)}".strip()
    caption += f", deployed with {describe(changes)}" * bool(changes)
    first, *rest = (_captioned(frame, caption) for frame in frames)
    gif = io.BytesIO()
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0)
    write_atomically(Path(out), gif.getvalue())


def _draw(sketches: list[Sketch]) -> list[Image.Image]:
    """One view holds the whole episode, as far as it stays near where it began."""
    centres = np.concatenate([sketch.centres for sketch in sketches])
    reach = 2 * np.abs(sketches[0].centres).max() + 2
    low, high = np.nan_to_num([centres.min(0), centres.max(0)]).clip(-reach, reach)
    side = _OVERSAMPLING * SIZE
    scale = side / ((high - low).max() + 4 * sketches[0].radii.max())

    def place(points: Any) -> np.ndarray:
        pixels = side / 2 + scale * (np.nan_to_num(points) - (low + high) / 2) * [1, -1]
        return pixels.clip(-side, 2 * side)

    frames = []
    for sketch in sketches:
        frame = Image.new("RGB", (side, side), "white")
        pen = ImageDraw.Draw(frame)
        if sketch.joined:
            pen.line(place(sketch.centres).ravel().tolist(), "#566070", 6 * _OVERSAMPLING)
        discs = place(sketch.centres).tolist(), sketch.radii.tolist(), sketch.tones.tolist()
        for centre, radius, tone in zip(*discs, strict=True):
            if radius:
                pen.circle(centre, scale * radius, _INKS[tone])
        frames.append(frame.reduce(_OVERSAMPLING))
    return frames


def _captioned(frame: Image.Image, caption: str) -> Image.Image:
    page = Image.new("RGB", (frame.width, frame.height + _CAPTION), "white")
    page.paste(frame, (0, _CAPTION))
    ImageDraw.Draw(page).text((6, 4), caption, "#1c2430", font_size=14)
    return page.quantize(64, Image.Quantize.FASTOCTREE)
