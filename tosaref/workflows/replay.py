"""Judges case folders again, and compares each verdict with the record."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tosaref.compare.comparison import Comparison, Compilation, compare
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.compilers.confinement import expect_confined, scratch_copy
from tosaref.compilers.runner import Runner
from tosaref.files import Program
from tosaref.files.case_folder import Case
from tosaref.files.folders import numbered
from tosaref.files.sources import read_source
from tosaref.ir import Error, Finding, ParseError, UsageError
from tosaref.ir.scaling import MOST_VSCALE
from tosaref.report import STATUS, WRONG, Report, table
from tosaref.runtime import Settings

_SUMMARY_WIDTH = 90


@dataclass(frozen=True)
class Replayed:
    """One file of one case. `expected` is "wrong", "not wrong" or "ok"."""

    case: str
    file: str
    expected: str
    verdict: str
    message: str

    @property
    def as_recorded(self) -> bool:
        if self.verdict in ("skipped", "usage") or self.expected == "ok":
            return self.verdict in ("skipped", "ok")
        return (STATUS[self.verdict] == WRONG) == (self.expected == "wrong")


@dataclass(frozen=True)
class Replay:
    """Options that hold for every case. `release` and `entry` override a case's own."""

    settings: Settings
    compiler: Compiler | None = None
    release: int | None = None
    entry: str | None = None
    seed: int = 0
    runner: Runner | None = None


def case_folders(roots: Sequence[Path]) -> list[Path]:
    for root in roots:
        if not root.is_dir():
            raise UsageError(f"{root} is not a folder")
    folders = [path.parent for root in roots for path in sorted(root.rglob("case.json"))]
    if not folders:
        raise UsageError(f"there is no case.json under {', '.join(map(str, roots))}")
    return list(dict.fromkeys(folders))


def replay(roots: Sequence[Path], options: Replay, progress: Callable[[str], None] = lambda _: None) -> Report:
    folders, rows = case_folders(roots), list[Replayed]()
    for number, folder in enumerate(folders, 1):
        progress(f"case {number} of {len(folders)}: {folder.name}")
        rows += replay_case(folder, options)
    surprises = [row for row in rows if not row.as_recorded]
    judged = sum(row.verdict != "skipped" for row in rows)
    # A case that cannot be read or run has no verdict to differ from the record.
    kind = "usage" if all(row.verdict == "usage" for row in surprises) else "mismatch"
    findings = [
        Finding(kind, f"{row.case}: {row.file} should be {row.expected}, but is {row.verdict}: {row.message}")
        for row in surprises
    ]
    report = Report.of(findings if judged else [Finding("inconclusive", "no case has anything to judge")])
    report.summary = f"all {judged} verdicts are as recorded"
    report.details["cases"] = [{**asdict(row), "as_recorded": row.as_recorded} for row in rows]
    cells = [
        [Path(row.case).absolute().name, row.file, row.verdict, "" if row.as_recorded else "!", _cut(row.message)]
        for row in rows
    ]
    report.body = table(cells, ["case", "file", "verdict", "", "why"])
    return report


def _cut(message: str) -> str:
    return message if len(message) <= _SUMMARY_WIDTH else f"{message[: _SUMMARY_WIDTH - 3]}..."


def replay_case(folder: Path, options: Replay) -> Iterator[Replayed]:
    try:
        case = Case.read(folder)
    except UsageError as error:
        yield Replayed(str(folder), "case.json", "ok", "usage", error.message)
        return
    expected = "not wrong" if case.kind == "allowed" else "wrong"
    compiler = options.compiler if case.pipeline is not None else None
    files = {compiler.name if compiler else "after.mlir": expected, "fixed.mlir": "ok"}
    present = [name for name in files if (folder / name).exists() or (compiler and name == compiler.name)]
    if not present or not (folder / "before.mlir").exists():
        yield Replayed(str(folder), "", "", "skipped", "nothing to judge")
        return
    if not compiler and "after.mlir" not in present and case.pipeline:
        yield Replayed(str(folder), "after.mlir", "", "skipped", "no output is on file; give a compiler with --opt")
    for name in present:
        try:
            report = judged_case(folder, case, options, None if compiler and name == compiler.name else name).report
        except Error as error:
            if isinstance(error, ParseError) and case.kind == "invalid-ir" and _is_in(error, folder / "after.mlir"):
                yield Replayed(
                    str(folder), name, "", "skipped", f"unreadable, which needs --opt to judge: {error.message}"
                )
                continue
            report = Report.of([Finding.of(error)])
        message = report.findings[0].message if report.findings else ""
        yield Replayed(str(folder), name, files[name], report.verdict, message)


def _is_in(error: Error, path: Path) -> bool:
    return error.location is not None and error.location.source.name == str(path)


def recorded(folder: Path, case: Case, settings: Settings, seed: int = 0) -> tuple[Program, Trial]:
    """A case's source, and how to compare it."""
    lenient = settings.allow_unpredictable or "--allow-unpredictable" in case.flags
    vscale = case.number("--vscale")
    if vscale is not None and vscale not in range(1, MOST_VSCALE + 1):
        raise UsageError(f"case.json: --vscale in 'flags' needs a whole number from 1 to {MOST_VSCALE}")
    settings = replace(
        settings,
        allow_unpredictable=lenient,
        vscale=settings.vscale or (int(vscale) if vscale else None),
        spec=settings.spec or next(iter(case.values("--spec")), None),
    )
    before = Program(read_source(folder / "before.mlir"), settings, case.entry, case.release)
    inputs = [path.absolute() for path in numbered(folder, "input")] or None
    return before, Trial.of_case(case, inputs, seed).searching(shrink=False)


def judged_case(folder: Path, case: Case, options: Replay, name: str | None) -> Comparison:
    """The verdict on the file `name`, or on the compiler's output."""
    case = replace(case, release=options.release or case.release, entry=options.entry or case.entry)
    before, trial = recorded(folder, case, options.settings, options.seed)
    trial = replace(trial, runner=options.runner)
    if name:
        return compare(before, folder / name, trial)
    assert options.compiler
    with confined(options.compiler, case, folder) as compiler:
        return compare(before, Compilation(compiler, compiler.passes(case.pipeline)), trial)


@contextmanager
def confined(compiler: Compiler, case: Case, folder: Path) -> Iterator[Compiler]:
    """The compiler, in a scratch copy of a case that may have come from anyone."""
    expect_confined(case.pipeline or "", f"the pipeline of {folder}")
    compiler = compiler.with_received(case.opt_flags, str(folder))
    with scratch_copy(folder) as scratch:
        yield compiler.within(scratch)
