"""Finds the rewrite pattern that goes wrong within one pass, with MLIR's action log and debug counter."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from tosaref.compilers import Compiler
from tosaref.compilers.pipelines import Pass
from tosaref.workflows.bisect.stages import Examiner, Stage

SERIAL = "--mlir-disable-threading"
_ATTEMPT = re.compile(r"Action `apply-pattern pattern: (.*?) \(((?:%[^=\n]*= )?\"?([\w.]+)[^\n]{0,200})")
_NAMESPACES = re.compile(r"\(anonymous namespace\)::|\{anonymous\}::")
_MOST_RECOUNTS = 12
"""Telling an application from a failed attempt takes two runs of the compiler."""


@dataclass(frozen=True)
class Attempt:
    """One try of a pattern. `subject` is the start of the operation's text."""

    pattern: str
    subject: str
    op: str


@dataclass(frozen=True)
class Rewrite:
    """`attempt` counts every try of every pattern, as the counter does; `application`, this pattern's successes.

    With no `pattern`, the pass goes wrong even when all patterns are off.
    """

    pattern: str | None
    attempt: int | None = None
    application: int | None = None
    op: str | None = None
    fold: bool = False


@dataclass(frozen=True)
class Site:
    """The operation in a pass's input whose value changes. It is at `index` among the `total` of that name."""

    op: str
    index: int
    total: int


def counter(count: int) -> str:
    return f"--mlir-debug-counter=apply-pattern-skip=0,apply-pattern-count={count}"


def logged_attempts(compiler: Compiler, passes: Sequence[Pass], text: str) -> list[Attempt] | None:
    """Every try of a pattern, in order, or None from a tool that logs no actions."""
    flags = [*compiler.arguments(passes), SERIAL, "--log-actions-to=-", "-o", os.devnull]
    done = compiler.call([*flags, *(["--split-input-file"] if "// -----" in text else [])], text)
    log = done.out + done.err
    if "pass-execution" not in log and not done.crashed:
        return None
    return [Attempt(_NAMESPACES.sub("", name), subject, op) for name, subject, op in _ATTEMPT.findall(log)]


def wrong_rewrite(
    examiner: Examiner,
    run: Callable[[Sequence[str]], Stage],
    attempts: Sequence[Attempt],
    fault: str,
    site: Callable[[], Site | None],
    cleared: int = 0,
) -> Rewrite | None:
    """`run` runs the pass with more flags, and `fault` is the verdict to explain. So many tries are `cleared`."""

    @cache
    def limited(count: int) -> Stage:
        examiner.watch.step(f"allowing {count} of {len(attempts)} tries of a pattern")
        return run([SERIAL, counter(count)])

    def wrong(count: int) -> bool:
        return examiner.judge(limited(count)).report.verdict == fault

    if wrong(cleared):
        return without_patterns(site(), fold=limited(cleared).name == "canonicalize")
    count = bisect_left(range(len(attempts) + 1), True, lo=cleared + 1, key=wrong)
    if count > len(attempts):
        return None
    earlier = examiner.judge(limited(count - 1)).report.verdict
    if earlier == "ok" or fault == "compiler-crash":
        attempt = attempts[count - 1]
        tries = [n for n in range(count - 1) if attempts[n].pattern == attempt.pattern]
        countable = earlier == "ok" and len(tries) <= _MOST_RECOUNTS
        application = 1 + sum(limited(n).text != limited(n + 1).text for n in tries) if countable else None
        return Rewrite(attempt.pattern, count, application, attempt.op)
    return _converter(attempts, site()) if earlier == "declined" else None


def without_patterns(site: Site | None, fold: bool) -> Rewrite:
    return Rewrite(None, op=site.op if site else None, fold=fold)


def _converter(attempts: Sequence[Attempt], site: Site | None) -> Rewrite | None:
    """A conversion that is cut short gives no output, so go by the operation: the last pattern tried converted it."""
    final = [list(tries)[-1] for _, tries in groupby(attempts, lambda attempt: attempt.subject)]
    if site is None:
        return Rewrite(final[0].pattern, application=1, op=final[0].op) if len(final) == 1 else None
    alike = [n for n, attempt in enumerate(final) if attempt.op == site.op]
    if len(alike) == site.total:
        # A conversion visits operations in the order of the text.
        done = [attempt.pattern for attempt in final[: alike[site.index] + 1]]
        return Rewrite(done[-1], application=done.count(done[-1]), op=site.op)
    patterns = {final[n].pattern for n in alike}
    return Rewrite(patterns.pop(), op=site.op) if len(patterns) == 1 else None
