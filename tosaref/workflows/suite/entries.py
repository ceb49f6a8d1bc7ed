"""What is known of one function under one `RUN:` line."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from tosaref.files.case_folder import Case
from tosaref.ir import Array
from tosaref.report import STATUS, WRONG


@dataclass(frozen=True)
class Evidence:
    """The text of a failure's report, and the contents of its case folder."""

    text: str
    case: Case
    before: str
    after: str | None
    inputs: list[Array]
    test: str | None = None


@dataclass(frozen=True)
class Entry:
    """`line` is that of the function, and `run` that of the `RUN:` line. `cause` is what `message` has in common with
    others of its kind."""

    file: str
    name: str
    line: int
    run: int
    passes: str
    changed: bool = False
    verdict: str = "ok"
    message: str = ""
    cause: str = ""
    known: bool = False
    case: str | None = None
    evidence: Evidence | None = field(default=None, repr=False)

    @property
    def failed(self) -> bool:
        return STATUS[self.verdict] == WRONG

    @property
    def judged(self) -> bool:
        return STATUS[self.verdict] <= WRONG

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}: @{self.name}"

    def json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "evidence"}
