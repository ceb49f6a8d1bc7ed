"""What a user can choose about an evaluation."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from tosaref.ir import UsageError

HIGHEST_RANK = 32
"""Parts of NumPy take no more, and neither does any level of TOSA."""
SPECS = ("1.0", "1.1")
"""The versions of the TOSA specification, oldest first."""


@dataclass(frozen=True, slots=True)
class Limits:
    tensor_bytes: int = 2**31
    """The size of one tensor or buffer."""
    loop_steps: int = 50_000_000
    """The work inside loops in one run, counted in operations on scalars."""
    nesting: int = 256
    """The depth of brackets, regions and calls."""


@dataclass(frozen=True, slots=True)
class Settings:
    strict: bool = False
    allow_unpredictable: bool = False
    limits: Limits = Limits()
    _: KW_ONLY
    prefilled: bool = False
    """Each element of a new tensor or buffer is 1, and not uninitialised."""
    vscale: int | None = None
    """Without it, a run takes the least that the program allows, and a comparison takes several."""
    spec: str | None = None
    """One of `SPECS`. Without it, each module has the version that it declares, or else the first."""

    def __post_init__(self) -> None:
        if self.spec not in (None, *SPECS):
            raise UsageError(f"spec must be {' or '.join(map(repr, SPECS))}, not {self.spec!r}")
