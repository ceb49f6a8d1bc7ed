"""Which failure to reduce next. Most are one of a few bugs, and reducing costs as much as a hundred programs."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tosaref.workflows.fuzz.hunt import Suspect
from tosaref.workflows.fuzz.ledger import Ledger
from tosaref.workflows.fuzz.parcels import Parcel, packed

_BACKOFF = 2
"""A look is reduced again each time that it has been seen this many times as often."""


@dataclass
class Item:
    """`held` is its folder while it is pending. `known` is a case that is already on file, whose cause is wanted."""

    parcel: Parcel
    look: str = ""
    setting: str = ""
    held: Path | None = None
    known: Path | None = None
    losses: int = 0


class Backlog:
    """The first failure of each look is urgent, and kept on disk. Of later ones, the least familiar is kept."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.urgent = [Item(packed(folder), held=folder) for folder in ledger.pending]
        self.samples: dict[str, Item] = {}
        self._explained = Counter[tuple[str, str]]()

    def add(self, suspect: Suspect) -> None:
        item, look = Item(suspect.parcel, suspect.look, suspect.setting), suspect.look
        if not self.ledger.triaged[look]:
            item.held = self.ledger.hold(look, suspect.parcel)
            self.urgent.append(item)
            self._note(item)
        elif look not in self.samples or self._novelty(item) > self._novelty(self.samples[look]):
            self.samples[look] = item

    def sample(self) -> Item | None:
        """A failure that looks like an earlier one, but may be another bug. Crashes at one site seldom are."""
        seen, triaged = self.ledger.looks, self.ledger.triaged
        due = [look for look in self.samples if seen[look] >= _BACKOFF ** triaged[look]]
        if not due:
            return None

        def rank(look: str) -> tuple[bool, int, float]:
            return look.startswith("compiler-crash"), triaged[look], -self._novelty(self.samples[look])

        item = self.samples.pop(min(due, key=rank))
        self._note(item)
        return item

    def _novelty(self, item: Item) -> float:
        """The share of its passes and operations that no reduced failure of its look had."""
        words = item.setting.split()
        return sum(not self._explained[item.look, word] for word in words) / max(len(words), 1)

    def _note(self, item: Item) -> None:
        self.ledger.triaged[item.look] += 1
        self._explained.update((item.look, word) for word in item.setting.split())
