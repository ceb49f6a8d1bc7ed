"""The ways in which reading, verifying or running a program can fail."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tosaref.ir.locations import Location

if TYPE_CHECKING:
    from tosaref.ir.operations import Operation


class Error(Exception):
    """A diagnostic. `verdict` is what it means when it concerns the program under test, not a compiler's output."""

    verdict = "usage"

    def __init__(
        self, message: str, location: Location | None = None, op: str | None = None, *, waivable: bool = False
    ) -> None:
        super().__init__(message)
        self.message = message
        self.location = location
        self.op = op
        self.waivable = waivable
        """Whether `--allow-unpredictable` goes on past this error."""

    def at(self, op: Operation) -> Error:
        """Attribute this error to `op`, unless it has a place already."""
        if self.location is None and self.op is None:
            self.location, self.op = op.location, op.spelled
        return self

    def __str__(self) -> str:
        head = ": ".join(str(part) for part in (self.location, self.op, self.message) if part)
        return f"{head}\n{self.location.excerpt()}" if self.location else head


class UsageError(Error):
    """A bad argument, file or input."""


class ParseError(UsageError):
    """Text that is not MLIR."""


class LimitError(UsageError):
    """A stated limit would be passed."""


class ToolError(UsageError):
    """An outside tool cannot start, or refuses its command line. Another build of it may not."""


class IllegalError(Error):
    """The IR breaks a rule of its dialect, or one of TOSA's `ERROR_IF` rules."""

    verdict = "source-error"


class UnpredictableError(Error):
    """These values fail one of TOSA's `REQUIRE` rules, or give lowered IR undefined behaviour."""

    verdict = "source-unpredictable"


class UnsupportedError(Error):
    """The IR may well be right, but it uses something that tosaref lacks."""

    verdict = "unsupported"


class InconclusiveError(Error):
    """tosaref could not finish, or cannot tell."""

    verdict = "inconclusive"
