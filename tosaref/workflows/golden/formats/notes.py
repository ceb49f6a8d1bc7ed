"""Notes that concern some of the sets."""

from __future__ import annotations

from collections.abc import Sequence


def by_set(remarks: Sequence[Sequence[str]]) -> list[str]:
    """Each distinct remark once, with the sets that it was made on."""
    notes = []
    for remark in dict.fromkeys(remark for made in remarks for remark in made):
        numbers = [str(k) for k, made in enumerate(remarks) if remark in made]
        where = f"in set{'s' * (len(numbers) > 1)} {', '.join(numbers)}, "
        notes.append(remark if len(numbers) == len(remarks) else where + remark)
    return notes
