"""The files of a suite's run: known failures, JUnit's XML and case folders."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from tosaref.files.folders import Owner, staged
from tosaref.ir import UsageError
from tosaref.report import STATUS, WRONG
from tosaref.workflows.lit.case_test import TEST
from tosaref.workflows.suite.entries import Entry

Known = Counter[tuple[Path, str, str | None]]
"""Failures by file, function and passes, which outlast edits that move lines."""
_CASES = Owner("suite", "suite.json")
_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_LONGEST_NAME = 120


def read_known(path: Path) -> Known:
    try:
        failures = [each for each in json.loads(path.read_bytes())["functions"] if STATUS[each["verdict"]] == WRONG]
        return Counter((Path(each["file"]).resolve(), each["name"], each.get("passes")) for each in failures)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError):
        raise UsageError(f"{path} is not a report of `tosaref suite --json`") from None


def marked(entries: Sequence[Entry], known: Known) -> tuple[list[Entry], list[str]]:
    """The entries with the known failures marked, and the known failures that are now right."""
    left, result = known.copy(), list(entries)
    for n, entry in enumerate(entries):
        keys = [(Path(entry.file).resolve(), entry.name, passes) for passes in (entry.passes, None) if entry.failed]
        if key := next((key for key in keys if left[key]), None):
            left[key] -= 1
            result[n] = replace(entry, known=True)
    names = {name for _, name, _ in +left}
    right = [entry for entry in entries if entry.verdict == "ok" and entry.name in names]
    return result, [entry.place for entry in right if left[Path(entry.file).resolve(), entry.name, entry.passes]]


def with_cases(entries: Sequence[Entry], folder: Path) -> list[Entry]:
    """Write a case folder for each failure, in place of those of an earlier run."""
    result, taken = list(entries), Counter[str]()
    with staged(folder, _CASES) as stage:
        for n, entry in enumerate(entries):
            if evidence := entry.evidence:
                stem = re.sub(r"\W", "_", f"{Path(entry.file).stem}_{entry.name}", flags=re.ASCII)[:_LONGEST_NAME]
                taken[stem.lower()] += 1
                name = f"{stem}-{taken[stem.lower()]}".removesuffix("-1")
                (stage / name).mkdir()
                evidence.case.fill(stage / name, evidence.before, evidence.after, evidence.inputs)
                if evidence.test:
                    (stage / name / TEST).write_bytes(evidence.test.encode())
                result[n] = replace(entry, case=str(folder / name))
    return result


def write_junit(entries: Sequence[Entry], path: Path) -> None:
    """A test for each function that changed or could not be compiled. A known failure counts as skipped."""
    root = Element("testsuites", name="tosaref")
    for file, members in groupby((e for e in entries if e.changed or not e.judged), lambda entry: entry.file):
        suite, seen = SubElement(root, "testsuite", name=_xml(file)), Counter[str]()
        for entry in members:
            seen[entry.name] += 1
            name = entry.name if seen[entry.name] == 1 else f"{entry.name} ({seen[entry.name]})"
            test = SubElement(suite, "testcase", classname=_xml(file), name=_xml(name), line=str(entry.line))
            message = _xml(f"{'known ' * entry.known}{entry.verdict}: {entry.message}")
            if entry.evidence and not entry.known:
                failure = SubElement(test, "failure", type=entry.verdict, message=message)
                failure.text = _xml(f"{entry.place}\n{entry.passes}\n\n{entry.evidence.text}")
            elif entry.verdict != "ok":
                SubElement(test, "skipped", message=message)
    for group in (root, *root):
        for key, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            group.set(key, str(len(group.findall(f".//{tag}"))))
    indent(root)
    ElementTree(root).write(path, "utf-8", xml_declaration=True)


def _xml(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)
