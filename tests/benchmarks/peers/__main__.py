"""Races shiftbench against the peers that PyPI has. It exits with 1 if a target is missed."""

import argparse

from . import referee
from .races import RACES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(RACES)}; or all")
parser.add_argument("--jobs", type=int, default=1, help="entrants at once, each on its own core")
arguments = parser.parse_args()
for name in set(arguments.groups) - set(RACES):
    parser.error(f"unknown group {name!r}; choose from {', '.join(RACES)}")
races = [race for name in arguments.groups or RACES for race in RACES[name]]
raise SystemExit(not referee.run(races, arguments.jobs))
