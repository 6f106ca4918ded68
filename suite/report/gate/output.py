"""The gate's verdict for people, as text and Markdown, and for CI servers, as JUnit XML."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from shiftbench.suite.report.gate.statistics import POWER
from shiftbench.suite.report.gate.verdict import Case, Verdict
from shiftbench.suite.report.markdown import escape, markdown_table
from shiftbench.suite.report.tables import Cell, Table
from shiftbench.suite.store.folder import write_atomically


def summary(verdict: Verdict) -> str:
    sensitivity = [
        f"  {_title(case)}: {_detectable(case)}" for case in verdict.cases if case.sensitivities
    ]
    heading = [f"The smallest drop in one row that is caught {POWER:.0%} of the time:"]
    findings = [f"{kind.upper()} {text}" for kind, text in _findings(verdict)]
    return "\n".join([*heading * bool(sensitivity), *sensitivity, *findings, _outcome(verdict)])


def write_verdict(verdict: Verdict, folder: Path) -> None:
    write_atomically(folder / "check.md", _markdown(verdict).encode())
    write_atomically(folder / "check.xml", _junit(verdict))


def _outcome(verdict: Verdict) -> str:
    failing = sum(bool(case.faults) for case in verdict.cases)
    parts = [
        f"The check {'passed' if verdict.passed else 'failed'}: {failing} of {len(verdict.cases)} "
        f"agent-task groups have a fault. {verdict.compared} rows were compared, with a tolerance "
        f"of {100 * verdict.tolerance:g}%."
    ]
    if verdict.thinner:
        parts.append(f"{verdict.thinner} have fewer seeds than in the baseline.")
    if verdict.not_compared:
        effect = "is allowed" if verdict.allow_new else "fails the check without --allow-new"
        parts.append(f"{verdict.not_compared} rows were not compared, which {effect}.")
    return " ".join(parts)


def _title(case: Case) -> str:
    return f"{case.label} on {case.task}"


def _findings(verdict: Verdict) -> list[tuple[str, str]]:
    """The kind and the text of each finding. Faults come last, where a terminal shows them."""
    kinds = {
        "Note": [case.notes for case in verdict.cases],
        "Not compared": [case.not_compared for case in verdict.cases],
        "Fail": [case.faults for case in verdict.cases],
    }
    return [
        (kind, f"{_title(case)}: {text}")
        for kind, found in kinds.items()
        for case, texts in zip(verdict.cases, found, strict=True)
        for text in texts
    ]


def _detectable(case: Case) -> str:
    """The smallest drop of each score that the gate would catch, in the median row."""
    parts = []
    for score in dict.fromkeys(each.score for each in case.sensitivities):
        rows = sorted((e for e in case.sensitivities if e.score == score), key=lambda e: e.drop)
        _, drop, deviations = rows[len(rows) // 2]
        unit = "the tolerance alone" if np.isnan(deviations) else f"{deviations:.1f} seed SD"
        parts.append(f"{score} {drop:.3g} ({unit})")
    return ", ".join(parts)


def _markdown(verdict: Verdict) -> str:
    lines = [list(map(Cell, [c.label, c.task, c.result, _detectable(c)])) for c in verdict.cases]
    header = ["Agent", "Task", "Result", "Smallest detectable drop"]
    findings = "\n".join(f"- {kind}: {escape(text)}" for kind, text in _findings(verdict))
    table = markdown_table(Table("Groups", header, lines, labels=4))
    parts = ["# shiftbench check", _outcome(verdict), findings, table]
    return "\n\n".join(filter(None, parts)) + "\n"


def _test_cases(case: Case, allow_new: bool) -> Iterator[ElementTree.Element]:
    """One test for the rows that were judged, and one for those that were not compared."""
    if case.compared or case.faults:
        test = ElementTree.Element("testcase", classname=case.task, name=case.label)
        if case.faults:
            failure = ElementTree.SubElement(test, "failure", message=case.faults[0])
            failure.text = "\n".join(case.faults)
        if case.notes:
            ElementTree.SubElement(test, "system-out").text = "\n".join(case.notes)
        yield test
    if case.not_compared:
        test = ElementTree.Element("testcase", classname=case.task, name=f"{case.label}: new rows")
        kind, message = "skipped" if allow_new else "failure", case.not_compared[0]
        outcome = ElementTree.SubElement(test, kind, message=f"not compared: {message}")
        outcome.text = "\n".join(case.not_compared)
        yield test


def _junit(verdict: Verdict) -> bytes:
    tests = [test for case in verdict.cases for test in _test_cases(case, verdict.allow_new)]
    kinds = Counter(child.tag for test in tests for child in test)
    counts = {"tests": str(len(tests)), "failures": str(kinds["failure"]), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(
        root, "testsuite", counts, name="shiftbench check", skipped=str(kinds["skipped"])
    )
    suite.extend(tests)
    text = ElementTree.tostring(root, "unicode", xml_declaration=False)
    legal = re.sub(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]", " ", text)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{legal}\n'.encode()
