"""What a command found, as data. Its message is made from the fields, and is for people alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from traceback import walk_tb

from tosaref.ir.deviations import Deviation
from tosaref.ir.errors import Cause, Error
from tosaref.ir.locations import Location
from tosaref.ir.operations import Operation

_MOST_NAMED = 6


@dataclass(frozen=True)
class Finding:
    """`kind` is a verdict. `op` and `location` are where it shows; `source` is the operation that this came from.

    `detail` words what the other fields leave open.
    """

    kind: str
    detail: str
    op: str | None = None
    location: Location | None = None
    source: Operation | None = field(default=None, repr=False)
    evidence: str = ""
    deviation: Deviation | None = field(default=None, repr=False, compare=False)
    _: KW_ONLY
    function: str | None = field(default=None, compare=False)
    among_several: bool = field(default=False, repr=False, compare=False)
    """Whether other functions were compared too, so that the message must say which."""
    output: str | None = None
    element: tuple[int, ...] | None = None
    """The index of the worst element of `output`."""
    cause: Cause | None = None
    suspects: Sequence[Operation] = field(default=(), repr=False)
    """Operations without a counterpart, which may be at fault in place of `source`."""
    unshrunk: bool = False
    """Whether it is about the inputs as they were before a search shrank them."""
    vscale: int | None = field(default=None, compare=False)
    """The value with which scalable vectors were run."""
    error: Error | None = field(default=None, repr=False, compare=False)
    """The error that it reports, if any."""

    @staticmethod
    def of(error: Error, kind: str | None = None) -> Finding:
        place = error.op, error.location
        return Finding(
            kind or error.verdict, error.message, *place, evidence=error.excerpt, cause=error.cause, error=error
        )

    @property
    def rule(self) -> str:
        """Tells one of tosaref's checks from another, by where its error is raised. It changes between releases."""
        frames = list(walk_tb(self.error.__traceback__)) if self.error else []
        return "".join(f"{frame.f_code.co_qualname}:{line}" for frame, line in frames[-1:])

    @property
    def message(self) -> str:
        function = f"@{self.function}: " * self.among_several
        when = "before the input was shrunk, " * self.unshrunk
        output = f"{self.output} " if self.output else ""
        scale = f"with vscale {self.vscale}, " if self.vscale else ""
        return f"{function}{scale}{when}{output}{self.detail}{_doubt(self.suspects)}"

    def __str__(self) -> str:
        places = [("from", self.source.spelled, self.source.location)] if self.source else []
        if self.op or self.location:
            places.append(("in", self.op or "", self.location))
        width = max((len(name) for _, name, _ in places), default=0)
        lines = [f"  {word:<6} {name:<{width}}{'   ' * bool(width)}{at or ''}".rstrip() for word, name, at in places]
        head = "\n".join([f"{self.kind}: {self.message}", *lines])
        return "\n\n".join(filter(None, (head, self.evidence)))


def _doubt(suspects: Sequence[Operation]) -> str:
    if not suspects:
        return ""
    named = ", ".join(f"{op.spelled} at {op.location}" for op in suspects[:_MOST_NAMED])
    more = f", and {len(suspects) - _MOST_NAMED:,} more" if len(suspects) > _MOST_NAMED else ""
    return f". The fault may also lie in what has no counterpart of its own: {named}{more}"
