"""Runs each seed of each entrant in a fresh process, and compares the medians."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from queue import Queue
from statistics import median
from tempfile import TemporaryDirectory

from loky import ProcessPoolExecutor

FIRST_SEED = 200
HEADER = """\
| Work | Clock | shiftbench | Peer | Its time | Ratio | Target |
|---|---|--:|---|--:|--:|--:|"""

_ONE_THREAD = dict.fromkeys(["PJRT_NPROC", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")


def run(races, jobs=1):
    """Prints a Markdown table, and says whether every target was met."""
    sides = (side for race in races for side in (race.ours, race.theirs))
    entrants = list(dict.fromkeys(side for side in sides if isinstance(side, tuple)))
    cores = Queue()
    for core in sorted(os.sched_getaffinity(0))[:jobs]:
        cores.put(core)
    with ThreadPoolExecutor(jobs) as threads:
        runs = dict(zip(entrants, threads.map(lambda e: _seeds(e, cores), entrants), strict=True))
    lines = [compare(race, runs) for race in races]
    print(HEADER, *(line for line, _ in lines), sep="\n")
    return all(met for _, met in lines)


def _seeds(entrant, cores):
    """The first seed fills a compilation cache that starts empty, and the others use it."""
    core, results = cores.get(), []
    try:
        with TemporaryDirectory() as cache:
            env = _ONE_THREAD | {
                "JAX_COMPILATION_CACHE_DIR": cache,
                "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
            }
            for seed in range(FIRST_SEED, FIRST_SEED + entrant.seeds):
                pin = {"initializer": os.sched_setaffinity, "initargs": (0, {core})}
                with ProcessPoolExecutor(1, env=env, **pin) as process:
                    results.append(process.submit(_enter, entrant, seed).result())
                names = (getattr(each, "task", each) for each in entrant.args)
                print(entrant.function, *names, seed, results[-1], file=sys.stderr)
                if 2 * sum(not each["reached"] for each in results) > entrant.seeds:
                    break  # the median has fallen short
    finally:
        cores.put(core)
    return results


def _enter(entrant, seed):
    sys.stdout = sys.stderr
    module, name = entrant.function.split(":")
    return getattr(import_module(f".{module}", __package__), name)(seed, *entrant.args)


def seconds(results, clock):
    """The median, and whether it is exact. If it rests on a run that fell short, it is a floor."""
    first, *later = (result["starting"] for result in results)
    if clock == "compiling":
        return first, True
    start = {"running": 0, "cold": first, "warm": median(later or [first])}[clock]
    floor = median(result["running"] for result in results)
    ceiling = median(each["running"] if each["reached"] else float("inf") for each in results)
    return start + floor, floor == ceiling


def compare(race, runs):
    """A line of the table, and whether the target was met."""
    ours, ours_exact = seconds(runs[race.ours], race.clock)
    stated = not isinstance(race.theirs, tuple)
    theirs, exact = (race.theirs, True) if stated else seconds(runs[race.theirs], race.clock)
    met = not race.target or (ours_exact and theirs >= race.target * ours)
    above = "" if exact else "over "
    cells = [
        *(race.work, race.clock, f"{'' if ours_exact else 'over '}{ours:.3g} s"),
        *(race.peer + ", stated" * stated, f"{above}{theirs:.3g} s"),
        f"{above}{theirs / ours:.1f}" if ours_exact else "unknown",
        f"{race.target or ''}" + ("" if met else ", missed"),
    ]
    return f"| {' | '.join(cells)} |", met
