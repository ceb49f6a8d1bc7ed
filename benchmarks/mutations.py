"""Plants one fault in a compiler's output, which must be in MLIR's custom syntax with an operation on each line."""

import re

_SCALAR = r"(?<!b)(?P<type>f32|f16|bf16)"
_ARITHMETIC = re.compile(rf"(?P<result>%[\w#]+) = (?P<rest>(?:arith\.(?:add|sub|mul|div)f|math\.\w+) .* : {_SCALAR})$")
_CONSTANT = re.compile(rf"(?<=arith\.constant )(?:dense<\[*)?(?P<number>-?\d+\.\d+(?:[eE][-+]?\d+)?)(?=.*{_SCALAR})")
_NAME = re.compile(r"(?<== )(?:arith|math)\.\w+")
_PREDICATE = re.compile(r"(?<=arith\.cmpf )\w+")
_ORDERED = re.compile(r"(arith\.(?:subf|divf|cmpf [ou][gl][te],|select %\w+,)|math\.powf) (%\w+), (%\w+)")

_NARROWER = {"f32": ("f16", "bf16"), "f16": ("bf16",), "bf16": ()}
_NUDGES = {"f32": (1e-4, 1e-3, 1e-2), "f16": (1e-2, 1e-1), "bf16": (1e-1,)}
"""Relative changes to a constant, each of at least ten ulps."""
_RIVALS = [
    ("arith.addf", "arith.subf"),
    ("arith.mulf", "arith.divf"),
    ("arith.maximumf", "arith.minimumf"),
    ("math.floor", "math.ceil", "math.roundeven"),
    ("math.sin", "math.cos"),
    ("math.tanh", "math.erf"),
    ("math.exp", "math.exp2"),
    ("math.log", "math.log2"),
    ("math.rsqrt", "math.sqrt"),
    ("math.absf", "arith.negf"),
]
_PREDICATES = [("ogt", "oge", "olt", "oeq"), ("ugt", "uge", "ult", "une")]


def replaced(line, found, text, group=0):
    return line[: found.start(group)] + text + line[found.end(group) :]


def _detours(line):
    """A result is rounded to a narrower type, and widened again."""
    if found := _ARITHMETIC.search(line):
        own = found["type"]
        for narrow in _NARROWER[own]:
            steps = [f"%exact = {found['rest']}"]
            if own != "f32":
                steps.append(f"%wide = arith.extf %exact : {own} to f32")
            steps.append(f"%narrow = arith.truncf {'%exact' if own == 'f32' else '%wide'} : f32 to {narrow}")
            steps.append(f"{found['result'] if own == 'f32' else '%back'} = arith.extf %narrow : {narrow} to f32")
            if own != "f32":
                steps.append(f"{found['result']} = arith.truncf %back : f32 to {own}")
            yield replaced(line, found, "\n".join(steps))


def _constants(line):
    """A scalar, a splat or a tensor's first element is a little off."""
    if found := _CONSTANT.search(line):
        value = float(found["number"])
        for nudge in _NUDGES[found["type"]]:
            yield replaced(line, found, f"{value * (1 - nudge) if value else nudge:.8e}", "number")


def substitutes(pattern, groups):
    def variants(line):
        if found := pattern.search(line):
            for group in (group for group in groups if found[0] in group):
                yield from (replaced(line, found, other) for other in group if other != found[0])

    return variants


def _swaps(line):
    if (found := _ORDERED.search(line)) and found[2] != found[3]:
        yield replaced(line, found, f"{found[1]} {found[3]}, {found[2]}")


FAULTS = {
    "narrow detour": _detours,
    "perturbed constant": _constants,
    "other operation": substitutes(_NAME, _RIVALS),
    "other predicate": substitutes(_PREDICATE, _PREDICATES),
    "swapped operands": _swaps,
}
"""Each gives the faulty variants of one line."""


def mutants(text, rng, faults=FAULTS):
    """Every (kind, text with one fault), drawn without replacement: first a kind, then a place."""
    lines = text.splitlines()
    places = {kind: [(n, new) for n, line in enumerate(lines) for new in vary(line)] for kind, vary in faults.items()}
    while kinds := [kind for kind in places if places[kind]]:
        kind = rng.choice(kinds)
        number, new = places[kind].pop(rng.randrange(len(places[kind])))
        yield kind, "\n".join([*lines[:number], new, *lines[number + 1 :]])
