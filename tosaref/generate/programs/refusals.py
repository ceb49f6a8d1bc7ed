"""What each release's lowering to linalg refuses. It is generated rarely, since folders still see it."""

from __future__ import annotations

from tosaref.ir import Type


def is_lowered(name: str, element: Type, release: int) -> bool:
    return True
