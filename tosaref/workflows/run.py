"""Runs or verifies one program, and reports on it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from tosaref.compare.search import defined_inputs
from tosaref.compare.vscales import fitted
from tosaref.dialects.common.printout import printout
from tosaref.files import Program
from tosaref.files.folders import expect_writable, staged, write_numbered
from tosaref.files.given import given_files, given_inputs
from tosaref.generate.preconditions import NONE, Preconditions
from tosaref.ir import Array, Error, Finding, IllegalError, InconclusiveError, UnpredictableError
from tosaref.report import Report, table
from tosaref.report.differences import element_text
from tosaref.workflows.traces import RUN, Site, Tracer, expect_traceable, extent, site_named, sites, up_to

_SHOWN_ELEMENTS = 8


def run(
    program: Program,
    given: Sequence[Path],
    seed: int,
    folder: Path | None,
    trace: Path | None = None,
    value: str | None = None,
    stated: Preconditions = NONE,
) -> Report:
    """Run on the given inputs or, without any, on generated ones. With `value`, that tensor is the only output."""
    whole = fitted(program, program.function, given or None)
    site = None if value is None else site_named(whole, value)
    function = up_to(whole, site) if site else whole
    if function.errors:
        return Report.of([Finding.of(error) for error in function.errors], program.notes)
    if folder:
        expect_writable(folder)
    if trace:
        expect_traceable(trace)
    spared = given_files(given)
    tracer = Tracer(function, sites(whole) if trace else [site] if site else []) if trace or site else None
    machine = (tracer or function).machine
    outputs: list[Array] = []
    first: list[list[Array]] = []

    def attempt(inputs: list[Array]) -> None:
        first[:] = first or [inputs]
        outputs[:] = [_value_at(site, tracer, inputs)] if site and tracer else (tracer or function).run(inputs)

    try:
        generated = [] if given else defined_inputs(function if whole.errors else whole, seed, attempt, stated)
        if given:
            attempt(given_inputs(function, given))
    except Error as error:
        # With generated inputs, the error may be about another run than the last.
        printed = printout(machine) if given or not function.signature.inputs else ""
        if printed and not trace:
            return _after(printed, Report.of([Finding.of(error)], program.notes))
        if not (trace and tracer and first):
            raise
        if not given and isinstance(tracer.failure, IllegalError | UnpredictableError):
            with suppress(Error):  # The error is about the first of the generated inputs.
                tracer.run(first[0])
        with staged(trace, RUN, spared) as stage:
            tracer.fill(stage)
        notes = [*program.notes, f"the trace up to the failure is in {trace}"]
        return _after(printed, Report.of([Finding.of(error)], notes))
    report = Report(
        notes=program.notes, summary=f"@{function.name} gave {len(outputs)} output{'s' * (len(outputs) != 1)}"
    )
    if program.is_scalable(program.function):
        report.notes.append(f"ran with vscale {whole.settings.vscale}; --vscale sets another")
    if generated:
        report.notes.append(f"the inputs were generated with seed {seed}" + (", and saved too" if folder else ""))
    if site and tracer:
        report.notes += _value_notes(site, tracer)
    shared = folder and trace and folder.resolve() == trace.resolve()
    if trace and tracer:
        report.notes.append(f"the trace is in {trace}")
        if not shared:
            with staged(trace, RUN, spared) as stage:
                tracer.fill(stage)
    if folder:
        with staged(folder, RUN, spared) as stage:
            write_numbered(stage, "output", outputs)
            write_numbered(stage, "input", generated)
            if shared and tracer:
                tracer.fill(stage)
    labels = [(site.key, site.value.type)] if site else zip(function.output_names, function.output_types)
    described = [{"name": name, "type": str(type_), **extent(array)} for (name, type_), array in zip(labels, outputs)]
    rows = [[d["name"], d["type"], d["min"], d["max"], _leading(array)] for d, array in zip(described, outputs)]
    report.details["outputs"] = described
    report.body = table(rows, ["output", "type", "min", "max", "elements"]) if rows else ""
    return _after(printout(machine), report)


def _after(printed: str, report: Report) -> Report:
    report.printed = report.details["printed"] = printed
    return report


def _value_at(site: Site, tracer: Tracer, inputs: list[Array]) -> Array:
    """The last value of a site. An operation that fails after it, in the same loop or callee, is passed over."""
    try:
        tracer.run(inputs)
    except Error as error:
        # A broken `ERROR_IF` on a value is raised at the end of the run, though it may concern an earlier operation.
        last = tracer.function.op.body.operations[-2:-1]
        if site.value not in tracer.values or (isinstance(error, IllegalError) and site.value.owner in last):
            raise
    if site.value not in tracer.values:
        raise InconclusiveError(f"{site.key} is not computed on these inputs: its branch or loop body never runs")
    return np.asarray(tracer.machine.defined(tracer.values[site.value], site.key))


def _value_notes(site: Site, tracer: Tracer) -> Iterator[str]:
    if (count := tracer.counts[site.value]) > 1:
        yield f"{site.key} was computed {count:,} times; this is its last value"
    if failure := tracer.failure:
        yield f"the run failed after {site.key} was computed: {str(failure).splitlines()[0]}"


def _leading(array: Array) -> str:
    return " ".join(map(element_text, array.flat[:_SHOWN_ELEMENTS])) + (" ..." if array.size > _SHOWN_ELEMENTS else "")
