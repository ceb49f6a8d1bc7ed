"""One run of `tosaref golden`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from tosaref.accuracy.enclosure import Enclosure
from tosaref.compare.device_outputs import STEPS_ADVICE
from tosaref.compare.outputs import Criteria
from tosaref.files import Program
from tosaref.files.folders import expect_writable, is_vacant, staged
from tosaref.files.given import given_files, given_inputs
from tosaref.generate.preconditions import NONE, Preconditions
from tosaref.ir import Array, Finding, InconclusiveError, UnsupportedError, UsageError, dtype_of, is_float
from tosaref.ir.parts import is_wide
from tosaref.report import Report, table
from tosaref.report.differences import unequal
from tosaref.workflows import bounds
from tosaref.workflows.bounds import Expected
from tosaref.workflows.golden import formats, manifest
from tosaref.workflows.golden.input_sets import MOST_SATURATED, STYLES, Chooser, Chosen, saturation
from tosaref.workflows.golden.sizes import with_fixed_sizes
from tosaref.workflows.golden.vectors import Suite, VectorSet
from tosaref.workflows.traces import Tracer, extent

_SHOWN_ROWS = 16
_USE_TOLERANCE = "give a tolerance with --rtol and --atol"


@dataclass(frozen=True)
class Order:
    """What a user can choose. With `given` inputs there is one set; `styles` are taken in turn."""

    given: Sequence[Path] = ()
    count: int = 1
    seed: int = 0
    styles: Sequence[str] = tuple(STYLES)
    finite: bool = False
    criteria: Criteria = field(default_factory=Criteria)
    formats: Sequence[str] = ()
    trace: bool = False
    force: bool = False
    stated: Preconditions = NONE


def make(program: Program, folder: Path, order: Order, show: Callable[[str], object] = lambda doing: None) -> Report:
    function = program.function
    if function.errors:
        return Report.of([Finding.of(error) for error in function.errors], program.notes)
    if not function.output_types:
        raise InconclusiveError(f"@{function.name} has no outputs to expect").at(function.op)
    if wide := [type_ for type_ in function.output_types if is_wide(dtype_of(type_))]:
        raise UnsupportedError(f"a golden folder cannot hold an output of {wide[0]}").at(function.op)
    expect_writable(folder)
    if not order.force and not is_vacant(folder):
        raise UsageError(f"{folder} is not empty; choose another folder, or overwrite it with --force")
    enclosure, suite = Enclosure(function, order.criteria.precision), Suite(program, [])
    for number, chosen in enumerate(_chosen(enclosure, order)):
        suite.sets.append(VectorSet(manifest.folder_of(number), *chosen))
        show(f"{number + 1} of {order.count} sets")
    vague, notes = list(_vague(suite)), list[str]()
    warnings = [*_dull(suite), *vague]
    if vague and (strict := [name for name in order.formats if name in formats.SELF_CHECKING]):
        raise InconclusiveError(f"a test in the format '{strict[0]}' would pass wrong results: {vague[0]}")
    with staged(folder, manifest.GOLDEN, [Path(program.source.file), *given_files(order.given)]) as stage:
        entries = [manifest.write_arrays(stage, vectors) for vectors in suite.sets]
        for vectors, entry in zip(suite.sets, entries) if order.trace else ():
            tracer, place = Tracer(function), vectors.folder / "trace"
            tracer.run(vectors.inputs)
            (stage / place).mkdir()
            tracer.fill(stage / place)
            entry["trace"] = place.as_posix()
        for name in dict.fromkeys(order.formats):
            notes += [] if name == "npy" else import_module(f"{formats.__name__}.{name}").write(stage, suite)
        criteria = order.criteria
        tolerance = {"rtol": criteria.rtol or 0, "atol": criteria.atol or 0} if criteria.tolerant else None
        more = {"seed": None if order.given else order.seed, "tolerance": tolerance, "vagueness": enclosure.vagueness}
        stated = {"precision": criteria.precision, "steps": criteria.steps}
        manifest.write_manifest(stage, suite, entries, more | stated | {"warnings": warnings})
    if criteria.tolerant and not criteria.steps and not all(is_float(each.value) for each in suite.sets[0].outputs):
        notes.append(STEPS_ADVICE)
    if len(suite.sets) < order.count:
        notes.append(f"@{function.name} takes no inputs, so there is one set")
    report = Report(
        notes=[*dict.fromkeys([*program.notes, *function.machine.notes]), *notes], body=_overview(suite, warnings)
    )
    report.summary = (
        f"{len(suite.sets):,} set{'s' * (len(suite.sets) != 1)} of vectors for @{function.name} in {folder}"
    )
    report.details |= {"manifest": str(folder / manifest.NAME), "sets": len(suite.sets), "warnings": warnings}
    return report


def _chosen(enclosure: Enclosure, order: Order) -> Iterator[Chosen]:
    function = enclosure.function

    def evaluate(inputs: list[Array], outputs: list[Array]) -> list[Expected]:
        typed = zip(bounded(inputs, outputs), function.output_types)
        return [bounds.with_steps(*each, order.criteria.steps) for each in typed]

    def bounded(inputs: list[Array], outputs: list[Array]) -> list[Expected]:
        if order.criteria.tolerant:
            return bounds.by_tolerance(outputs, order.criteria)
        try:
            return bounds.by_the_rules(enclosure, inputs, outputs)
        except InconclusiveError:
            return bounds.unbounded(outputs, function.output_types)

    if order.given or not function.signature.inputs:
        if order.given and order.count > 1:
            raise UsageError("-i gives one set; leave it out to generate --count sets")
        inputs = given_inputs(function, order.given)
        yield "given", inputs, evaluate(inputs, function.run(inputs))
        return
    stated = with_fixed_sizes(function, order.stated, order.seed)
    chooser = Chooser(function, order.seed, order.finite, evaluate, stated)
    yield from chooser.in_turn(order.styles, order.count)


def _in_sets(numbers: Sequence[int], suite: Suite) -> str:
    if len(suite.sets) == 1:
        return ""
    return " in every set" if len(numbers) == len(suite.sets) else f" in set {', '.join(map(str, numbers))}"


def _dull(suite: Suite) -> Iterator[str]:
    for position, (name, type_) in enumerate((port.name, port.type) for port in suite.program.outputs):
        arrays = [vectors.outputs[position].value for vectors in suite.sets]
        if full := [n for n, array in enumerate(arrays) if saturation(array, type_) >= MOST_SATURATED]:
            how = f"{MOST_SATURATED:.0%} or more of it is at the limits of its type, or NaN"
            yield f"{name} is saturated{_in_sets(full, suite)}, so it tests little: {how}"
        flat = [n for n, a in enumerate(arrays) if n not in full and a.size > 1 and not unequal(a, a.flat[:1]).any()]
        if flat:
            yield f"{name} is constant{_in_sets(flat, suite)}, so it tests little: all its elements are equal"
        if arrays[1:] and all(a.shape == arrays[0].shape and not unequal(a, arrays[0]).any() for a in arrays):
            yield f"{name} is constant across the sets, so it does not show that the inputs are used"


def _vague(suite: Suite) -> Iterator[str]:
    for position, name in enumerate(port.name for port in suite.program.outputs):
        if wide := [n for n, vectors in enumerate(suite.sets) if vectors.outputs[position].is_vague]:
            yield f"the bounds of {name} are too wide to mean much{_in_sets(wide, suite)}; {_USE_TOLERANCE}"


def _overview(suite: Suite, warnings: Sequence[str]) -> str:
    rows = [
        [number, vectors.style, port.name, ends["min"], ends["max"], "bounds" if expected.bounds else "exact"]
        for number, vectors in enumerate(suite.sets[:_SHOWN_ROWS])
        for port, expected in zip(suite.program.outputs, vectors.outputs)
        for ends in [extent(expected.value)]
    ]
    more = f"\n  and {len(suite.sets) - _SHOWN_ROWS:,} more sets" if len(suite.sets) > _SHOWN_ROWS else ""
    shown = table(rows, ["set", "style", "output", "min", "max", "held to"]) + more
    return "\n\n".join(filter(None, (shown, "\n".join(f"warning: {warning}" for warning in warnings))))
