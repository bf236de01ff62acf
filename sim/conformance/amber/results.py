"""What became of each script, as text, JSON and JUnit XML."""

from __future__ import annotations

import enum
import re
import textwrap
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import attrs

_NOT_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Status(enum.Enum):
    passed = "passed"
    failed = "failed"
    unsupported = "unsupported"


@attrs.frozen
class Problem:
    """A reason why a script did not pass.

    `settings` names the widths and engines that met it, and is empty if nothing ran.
    """

    status: Status
    message: str
    line: int | None = None
    settings: tuple[str, ...] = ()


@attrs.frozen
class Result:
    """What became of one script."""

    path: str
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    seconds: float = 0.0

    @property
    def status(self) -> Status:
        met = {problem.status for problem in self.problems}
        return next((s for s in (Status.failed, Status.unsupported) if s in met), Status.passed)

    def explanation(self) -> str:
        return "\n".join(map(self._explained, self.problems))

    def _explained(self, problem: Problem) -> str:
        place = self.path if problem.line is None else f"{self.path}:{problem.line}"
        first, *rest = problem.message.split("\n")
        settings = f" [{', '.join(problem.settings)}]" if problem.settings else ""
        return "\n  ".join([f"{place}: {first}{settings}", *rest])

    def __str__(self) -> str:
        details = [self.explanation()] if self.problems else []
        details += (f"note: {note}" for note in self.notes)
        lines = [f"{self.status.value.upper()} {self.path}"]
        return "\n".join([*lines, *(textwrap.indent(text, "  ") for text in details)])


def counts(results: Sequence[Result]) -> dict[str, int]:
    return {status.value: sum(result.status is status for result in results) for status in Status}


def summary(results: Sequence[Result]) -> str:
    return ", ".join(f"{count} {status}" for status, count in counts(results).items())


def as_json(results: Sequence[Result]) -> dict[str, Any]:
    scripts = [
        {
            "file": result.path,
            "status": result.status.value,
            "problems": [{**attrs.asdict(p), "status": p.status.value} for p in result.problems],
            "notes": result.notes,
            "seconds": round(result.seconds, 3),
        }
        for result in results
    ]
    return {**counts(results), "scripts": scripts}


def as_junit(results: Sequence[Result]) -> bytes:
    """Gives JUnit XML with one test case for each script. An unsupported one is skipped."""
    count = counts(results)
    totals = {
        "name": "gen9sim amber",
        "tests": str(len(results)),
        "failures": str(count["failed"]),
        "errors": "0",
        "skipped": str(count["unsupported"]),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for result in results:
        names = {"classname": "amber", "name": _as_xml_text(result.path)}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{result.seconds:.3f}")
        if result.problems:
            tag = "failure" if result.status is Status.failed else "skipped"
            text = _as_xml_text(result.explanation())
            ElementTree.SubElement(case, tag, message=text.partition("\n")[0]).text = text
        if result.notes:
            ElementTree.SubElement(case, "system-out").text = _as_xml_text("\n".join(result.notes))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def _as_xml_text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)
