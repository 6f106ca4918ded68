"""Made-up ladders."""

from shiftbench.suite.store.ladders import Ladder, Term


def ladder(name="late", family="delay", form="plain", **fields):
    about = {"task": "target", "task_version": 1, "task_source": "", "task_options": {}}
    about |= {"name": name, "family": family, "unit": "steps", "neutral": 0, "cap": 9}
    return Ladder(**about | {"terms": [Term(key="obs_delay", form=form)]} | fields)
