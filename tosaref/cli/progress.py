"""Progress, on a terminal only."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """A function that shows what is being done, on one line of standard error that is erased at the end."""
    from tqdm import tqdm

    with tqdm(file=sys.stderr, bar_format="[{elapsed}] {desc}", leave=False, disable=None) as bar:
        yield bar.set_description_str


@contextmanager
def ticker() -> Iterator[Callable[[str], None]]:
    """A status line for many quick steps: it is drawn at most ten times a second."""
    if not sys.stderr.isatty():
        yield lambda text: None
        return
    from tqdm import tqdm  # It would be a tenth of the time of a small `diff`.

    with tqdm(file=sys.stderr, bar_format="[{elapsed}] {desc}", leave=False, disable=None, miniters=1) as bar:

        def show(text: str) -> None:
            bar.set_description_str(text, refresh=bar.n == 0)
            bar.update()

        yield show


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[float, int], None]]:
    """A function that shows how many of how many are done."""
    from tqdm import tqdm

    form = f"{{percentage:3.0f}}% |{{bar}}| {{n:.0f}} of {{total}} {unit} [{{elapsed}}, {{remaining}} left]"
    with tqdm(file=sys.stderr, total=1, bar_format=form, leave=False, disable=None, miniters=0) as bar:

        def show(done: float, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show
