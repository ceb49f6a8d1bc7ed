"""Executes functions with `mlir-runner`, after lowering to the LLVM dialect whatever is not in it yet."""

from __future__ import annotations

import os
import platform
import re
import shutil
import signal
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tosaref import process
from tosaref.compilers.convention import Convention, convention_of
from tosaref.compilers.driver import DECLARATIONS, ENTRY, driver_text
from tosaref.compilers.flags import words_of
from tosaref.compilers.opt import DEFAULT_TIMEOUT, Compiler, Exit
from tosaref.compilers.payloads import ENDED, RETURNED, Payload
from tosaref.compilers.pipelines import BUFFERIZING, TO_LLVM
from tosaref.ir import Array, FunctionType, InconclusiveError, UnpredictableError, UnsupportedError, UsageError

_LIBRARIES = ("libmlir_runner_utils.*", "libmlir_c_runner_utils.*")
_SECONDS_FOR_A_CALL = 20
_SPLIT = "// -----"
_TENSOR = re.compile(r"(?<!> : )tensor<")
_OTHER_DIALECT = re.compile(
    r'^[ \t]*(?:%[^=\n]*=\s*)?"?(?!llvm\.|builtin\.module)[a-z]\w*\.\w|\bfunc\.func\b', re.MULTILINE
)
_MEMBER = re.compile(r"^(?=  [^\s}^])", re.MULTILINE)
_SYMBOL_OR_STRING = re.compile(r'@?"(?:[^"\\]|\\.)*"|@[\w.$-]+')


@dataclass(frozen=True)
class Callee:
    """`members` has the text of the function and of all that it refers to, by symbol."""

    symbol: str
    convention: Convention
    members: dict[str, str]

    @staticmethod
    def of(module: str, name: str, signature: FunctionType) -> Callee:
        """`module` is as `Runner.lowered` gives it, and `signature` is what the function's was."""
        texts = _MEMBER.split(module.partition("\n}")[0])[1:]
        members = {_symbols(text)[0]: text for text in texts if "global_ctors" not in text and _symbols(text)}
        symbol = next((each for each in (f"@{name}", f'@"{name}"') if each in members), None)
        if symbol is None or _is_declaration(members[symbol]):
            raise InconclusiveError(f"the module in the LLVM dialect has no @{name} at its top to compare with")
        if len(re.findall(rf"func (?:\w+ )?{re.escape(symbol)}\(", module)) > 1:
            raise InconclusiveError(f"several modules in the LLVM dialect have {symbol}")
        if "llvm.mlir.global_ctors" in module:
            raise UnsupportedError("tosaref does not run a module with global constructors")
        reached, pending = {}, [symbol]
        while pending:
            if (each := pending.pop()) in members and each not in reached:
                reached[each] = members[each]
                pending += _symbols(members[each])
        return Callee(symbol, convention_of(signature, members[symbol]), reached)


@dataclass(frozen=True)
class Call:
    """`status` is that of its process, as `waitpid` gives it. `data` is None if the function did not return."""

    payload: Payload
    printed: str
    data: bytes | None
    status: int

    def outputs(self) -> list[Array]:
        """The results, then the memref arguments. A crash is raised as undefined behaviour."""
        killer = os.WTERMSIG(self.status) if os.WIFSIGNALED(self.status) else None
        if killer == signal.SIGALRM:
            raise InconclusiveError("the compiled code was stopped, since it ran too long")
        if self.status == -1 or killer in (signal.SIGKILL, signal.SIGTERM):
            raise InconclusiveError("the compiled code was killed or could not start: is the machine out of memory?")
        if killer:
            raise UnpredictableError(f"the compiled code crashes ({signal.strsignal(killer)})")
        if self.data is None:
            raise UnpredictableError("the compiled code ends the process")
        return self.payload.decoded(self.data)


class Runner:
    """`tool` is a program that behaves like `mlir-runner`, with any arguments of its own. No shell reads it."""

    def __init__(self, tool: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.tool, self.timeout = tool, timeout
        words = [tool] if shutil.which(tool) else words_of(tool)
        if not (found := shutil.which(words[0]) if words else None):
            raise UsageError(f"cannot find the runner '{tool}'; Debian has mlir-runner-N in the package mlir-N-tools")
        self.name, home = Path(found).name, Path(found).resolve().parent
        self.command = [str(Path(found).absolute()), *words[1:]]
        self.libraries = [path for name in _LIBRARIES for path in sorted((home.parent / "lib").glob(name))[:1]]
        beside = shutil.which("mlir-opt", path=home)
        self.compiler = Compiler(beside, timeout) if beside else None

    def after(self, compiler: Compiler) -> Runner:
        """The same runner, with the time limit of `compiler`, which also lowers if no `mlir-opt` is beside it."""
        other = copy(self)
        other.timeout, other.compiler = compiler.timeout, self.compiler or compiler
        return other

    def lowered(self, modules: Sequence[str]) -> list[str]:
        """Each in the LLVM dialect, in custom syntax and without aliases."""
        if not self.compiler:
            raise UsageError(f"there is no mlir-opt beside {self.name}, which it needs without --opt")
        text = f"\n{_SPLIT}\n".join(modules)
        passes = (*(BUFFERIZING if _TENSOR.search(text) else ()), *TO_LLVM) if is_mixed(text) else ()
        flags = ["--split-input-file", "--mlir-print-local-scope", "--allow-unregistered-dialect"]
        done = self.compiler.call([*flags, f"--pass-pipeline=builtin.module({','.join(passes)})"], text)
        if done.status:
            raise UnsupportedError(f"{self.compiler.name} cannot prepare the IR for the runner: {done.first_error}")
        return done.out.split(f"\n{_SPLIT}\n")

    def run(self, jobs: Sequence[tuple[Callee, Sequence[Payload]]], flags: Sequence[str] = ()) -> list[Call]:
        """Every call, in one start of the runner, up to the first that crashes. Each job needs a payload."""
        payloads = [payload for _, each in jobs for payload in each]
        calls = [(_own(callee.symbol, n), callee.convention, len(each)) for n, (callee, each) in enumerate(jobs)]
        driver = driver_text(calls, ceil(min(_SECONDS_FOR_A_CALL, self.timeout)))
        text = "\n".join([*_linked([callee for callee, _ in jobs]), driver])
        pieces = self._output(text, b"".join(payload.encoded() for payload in payloads), flags).split(ENDED)
        made = []
        for n, (payload, piece, following) in enumerate(zip(payloads, pieces, pieces[1:])):
            printed, returned, data = piece[4 * bool(n) :].partition(RETURNED)
            status = int(np.frombuffer(following[:4], np.int32)[0])
            made.append(Call(payload, printed.decode(errors="replace"), data if returned else None, status))
        if len(made) < len(payloads) and not (made and made[-1].status):
            raise InconclusiveError(f"{self.name} ended before it had made every call")
        return made

    def _output(self, text: str, data: bytes, flags: Sequence[str]) -> bytes:
        flags = [*flags, f"-e={ENTRY}", "--entry-point-result=void", *(f"--shared-libs={x}" for x in self.libraries)]
        # x86's own conversions to bf16 flush subnormals to zero.
        flags += ["--mattr=-avx512bf16,-avxneconvert"] * (platform.machine() == "x86_64")
        with TemporaryDirectory() as folder:
            path = Path(folder, "linked.mlir")
            path.write_text(text, "utf-8")
            ended = process.run([*self.command, str(path), *flags], data, self.timeout)
        if ended.status:
            reason = Exit(ended.status, "", ended.err.decode(errors="replace")).first_error
            raise UnsupportedError(f"{self.name} cannot run the compiled code: {reason}")
        return ended.out


def is_mixed(module: str) -> bool:
    """Whether it has an operation outside the LLVM dialect. The parser passes over the body of an `llvm.func`."""
    return bool(_OTHER_DIALECT.search(module))


def _symbols(text: str) -> list[str]:
    return [word for word in _SYMBOL_OR_STRING.findall(text) if word.startswith("@")]


def _is_declaration(member: str) -> bool:
    return member.startswith("  llvm.func") and "\n" not in member.strip()


def _own(symbol: str, number: int) -> str:
    name = symbol[1:].removeprefix('"').removesuffix('"')
    return f'@"p{number}_{name}"'


def _linked(callees: Sequence[Callee]) -> list[str]:
    """The members of one module. What each callee defines gets a prefix; what it declares is shared."""
    declared = {symbol: text for each in callees for symbol, text in each.members.items() if _is_declaration(text)}
    return [*(declared | DECLARATIONS).values(), *map(_definitions, callees, range(len(callees)))]


def _definitions(callee: Callee, number: int) -> str:
    defined = {symbol: text for symbol, text in callee.members.items() if not _is_declaration(text)}
    text = "\n".join(defined.values())
    return _SYMBOL_OR_STRING.sub(lambda word: _own(word[0], number) if word[0] in defined else word[0], text)
