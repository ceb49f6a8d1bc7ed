"""Rules that MLIR's verifier gained in some release."""

from __future__ import annotations

from collections.abc import Callable

from tosaref.ir import Error, Evidence, IllegalError, Operation, Upgrade

Rule = Callable[[Operation], None]


def legal_until(last: int, test: Callable[[Operation], bool], complaint: str) -> tuple[Evidence, Upgrade]:
    """What `test` finds is evidence of an older release, and illegal in a newer one."""
    return _until(last, lambda op: IllegalError(f"{complaint} after release {last}") if test(op) else None)


def tightened(last: int, sound: Rule, rule: Rule) -> tuple[Evidence, Upgrade]:
    """The history of an operation that could break `rule` up to release `last`. The rule may assume `sound`."""

    def fault(op: Operation) -> IllegalError | None:
        try:
            sound(op)
        except Error:
            return None
        try:
            rule(op)
        except IllegalError as error:
            return error
        return None

    return _until(last, fault)


def _until(last: int, fault: Callable[[Operation], IllegalError | None]) -> tuple[Evidence, Upgrade]:
    def refuse(op: Operation, release: int) -> None:
        if release > last and (error := fault(op)):
            raise error

    return Evidence(lambda op: last if fault(op) else None), Upgrade(refuse)
