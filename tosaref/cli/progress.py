"""Progress, on a terminal only."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """A function that shows what is being done, on one line of standard error that is erased at the end."""
    with tqdm(file=sys.stderr, bar_format="[{elapsed}] {desc}", leave=False, disable=None) as bar:
        yield bar.set_description_str


@contextmanager
def ticker() -> Iterator[Callable[[str], None]]:
    """A status line for many quick steps: it is drawn at most ten times a second."""
    with tqdm(file=sys.stderr, bar_format="[{elapsed}] {desc}", leave=False, disable=None, miniters=1) as bar:

        def show(text: str) -> None:
            bar.set_description_str(text, refresh=bar.n == 0)
            bar.update()

        yield show
