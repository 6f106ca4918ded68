"""The gate's verdict for people, as text and Markdown, and for CI servers, as JUnit XML."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from shiftbench.suite.report.gate import POWER, Case, Verdict
from shiftbench.suite.report.markdown import escape, markdown_table
from shiftbench.suite.report.tables import Cell, Table
from shiftbench.suite.store.folder import write_atomically


def summary(verdict: Verdict) -> str:
    sensitivity = [
        f"  {_title(case)}: {_detectable(case)}" for case in verdict.cases if case.sensitivities
    ]
    heading = [f"The smallest drop in one row that is caught {POWER:.0%} of the time:"]
    faults = [f"FAIL {fault}" for fault in _faults(verdict)]
    return "\n".join([*heading * bool(sensitivity), *sensitivity, *faults, _outcome(verdict)])


def write_verdict(verdict: Verdict, folder: Path) -> None:
    write_atomically(folder / "check.md", _markdown(verdict).encode())
    write_atomically(folder / "check.xml", _junit(verdict))


def _outcome(verdict: Verdict) -> str:
    failing = sum(bool(case.faults) for case in verdict.cases)
    return (
        f"The check {'passed' if verdict.passed else 'failed'}: {failing} of {len(verdict.cases)} "
        f"agent-task groups have a fault. {verdict.compared} rows were compared, with a tolerance "
        f"of {100 * verdict.tolerance:g}%."
    ) + f" {verdict.thinner} have fewer seeds than in the baseline." * bool(verdict.thinner)


def _title(case: Case) -> str:
    return f"{case.label} on {case.task}"


def _faults(verdict: Verdict) -> list[str]:
    return [f"{_title(case)}: {fault}" for case in verdict.cases for fault in case.faults]


def _detectable(case: Case) -> str:
    """For each score, in the median row."""
    parts = []
    for score in dict.fromkeys(each.score for each in case.sensitivities):
        rows = sorted((e for e in case.sensitivities if e.score == score), key=lambda e: e.drop)
        _, drop, deviations = rows[len(rows) // 2]
        unit = "the tolerance alone" if np.isnan(deviations) else f"{deviations:.1f} seed SD"
        parts.append(f"{score} {drop:.3g} ({unit})")
    return ", ".join(parts)


def _markdown(verdict: Verdict) -> str:
    lines = [
        list(map(Cell, [c.label, c.task, "fails" if c.faults else "passes", _detectable(c)]))
        for c in verdict.cases
    ]
    header = ["Agent", "Task", "Result", "Smallest detectable drop"]
    faults = "\n".join(f"- Fault: {escape(fault)}" for fault in _faults(verdict))
    table = markdown_table(Table("Groups", header, lines, labels=4))
    return (
        "\n\n".join(filter(None, ["# shiftbench check", _outcome(verdict), faults, table])) + "\n"
    )


def _junit(verdict: Verdict) -> bytes:
    failing = sum(bool(case.faults) for case in verdict.cases)
    counts = {"tests": str(len(verdict.cases)), "failures": str(failing), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="shiftbench check")
    for case in verdict.cases:
        test = ElementTree.SubElement(suite, "testcase", classname=case.task, name=case.label)
        if case.faults:
            failure = ElementTree.SubElement(test, "failure", message=case.faults[0])
            failure.text = "\n".join(case.faults)
    text = ElementTree.tostring(root, "unicode", xml_declaration=False)
    legal = re.sub(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]", " ", text)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{legal}\n'.encode()
