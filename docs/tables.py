"""Rewrites the tables in the docs that come from the registries: `python docs/tables.py`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tosaref.dialects import installed
from tosaref.dialects.tosa.levels import LEVELS
from tosaref.dialects.tosa.operator import Operator, TosaSpec
from tosaref.dialects.tosa.signatures import SINCE_1_1

DOCS = Path(__file__).parent
_GENERATED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def markdown(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |\n" for row in (headers, *rows)]
    return "".join([lines[0], "|---" * len(headers) + "|\n", *lines[1:]])


def _by_profile(rows: Mapping[str, str]) -> str:
    groups: dict[str, list[str]] = {}
    for types, profile in rows.items():
        groups.setdefault(profile or "MLIR only", []).extend([f"`{types}`"] if types else [])
    return "<br>".join(": ".join(filter(None, (profile, ", ".join(types)))) for profile, types in groups.items())


def _operator_row(operator: TosaSpec) -> list[str]:
    if not operator.specified:
        return ["", _by_profile({"": ""}), ""]
    if not isinstance(operator, Operator):
        return ["T" * any(operator.types), _by_profile(operator.types), ""]
    signature = operator.signature
    names = operator.operand_names(len(signature.operands))
    constants = [f"`{name}`" for name, slot in zip(names, signature.operands) if slot.constant]
    since = SINCE_1_1 * (operator.since == "1.1")
    rows = {" ".join(types): profile and profile + since for types, profile in signature.rows.items()}
    return [" ".join(signature.columns), _by_profile(rows), ", ".join(constants)]


def operators() -> str:
    rows = {spec.name: _operator_row(spec) for spec in installed() if isinstance(spec, TosaSpec)}
    headers = ["operator", "columns", "types, by profile or extension", "constant operands"]
    alike: dict[tuple[str, ...], list[str]] = {}
    for name in sorted(rows):
        alike.setdefault(tuple(rows[name]), []).append(f"`{name.removeprefix('tosa.')}`")
    return markdown(headers, ([", ".join(names), *row] for row, names in alike.items()))


def levels() -> str:
    rows = ([f"`{limit}`", *(f"{level[limit]:,}" for level in LEVELS.values())] for limit in LEVELS["8K"])
    return markdown(["limit", *LEVELS], rows)


def dialects() -> str:
    names: dict[str, list[str]] = {}
    for name in sorted(spec.name for spec in installed() if not spec.name.startswith("tosa")):
        dialect, _, short = name.partition(".")
        names.setdefault(dialect, []).append(f"`{short}`")
    return markdown(["dialect", "operations"], ([f"`{dialect}`", ", ".join(each)] for dialect, each in names.items()))


def _bug_cases() -> dict[str, Any]:
    paths = sorted(DOCS.parent.glob("fixtures/bugs/*/case.json"))
    return {path.parent.name: json.loads(path.read_bytes()) for path in paths}


def _counted_bugs() -> dict[tuple[str, str], dict[str, Any]]:
    """The cases that count, by project and area. LLVM comes first."""
    groups: dict[tuple[str, str], dict[str, Any]] = {}
    for name, case in _bug_cases().items():
        if "cause" in case.get("record", ()):
            project = "IREE" if name.startswith("iree-") else "LLVM"
            groups.setdefault((project, case["record"]["area"]), {})[name] = case
    return {key: groups[key] for key in sorted(groups, key=lambda key: (key[0] != "LLVM", key))}


def _bug_row(name: str, case: Any) -> list[str]:
    record = case["record"]
    place = "<br>".join(f"`{part}`" for part in (case["culprit"], case.get("pattern")) if part)
    return [
        f"[{name}](../fixtures/bugs/{name})<br>{place}",
        f"{case['summary']}<br>{record['cause']}",
        record["confirmed"].removeprefix("`mlir-runner-22`: "),
        record["newest"],
        record["tracker"],
    ]


def bugs() -> str:
    headers = ["case, pass, pattern", "symptom, root cause", "confirmation", "newest LLVM", "tracker"]
    return "\n".join(
        f"### {project}: {area}\n\n{markdown(headers, (_bug_row(*each) for each in cases.items()))}"
        for (project, area), cases in _counted_bugs().items()
    )


def bug_counts() -> str:
    cases = [(project, case) for (project, _), group in _counted_bugs().items() for case in group.values()]
    newest = {name: [case["record"]["newest"] for project, case in cases if project == name] for name, _ in cases}
    newest["all"] = [case["record"]["newest"] for _, case in cases]
    rows = ([name, len(releases), releases.count(24), releases.count(22)] for name, releases in newest.items())
    return markdown(["project", "miscompiles", "seen in LLVM 24", "checked in 22 only"], rows)


def uncounted() -> str:
    loud = {"crash": "Not silent: the compiler crashes.", "invalid-ir": "Not silent: the output is invalid."}
    names: dict[str, list[str]] = {}
    for name, case in _bug_cases().items():
        if reason := loud.get(case["kind"]) or case["record"].get("excluded"):
            names.setdefault(reason, []).append(f"`{name}`")
    return markdown(["reason", "cases"], ([reason, ", ".join(names[reason])] for reason in sorted(names)))


TABLES: dict[str, Callable[[], str]] = {
    table.__name__: table for table in (operators, levels, dialects, bugs, bug_counts, uncounted)
}


def current(text: str) -> str:
    """A page with each table between `<!-- table: NAME -->` and `<!-- end -->` made anew."""
    return _GENERATED.sub(lambda match: f"{match[1]}\n{TABLES[match[2]]()}\n{match[3]}", text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        if (text := current(old := page.read_text("utf-8"))) != old:
            page.write_text(text, "utf-8")
