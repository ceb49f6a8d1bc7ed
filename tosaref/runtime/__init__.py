"""Values, scopes and the loop over operations that both evaluators share. It holds no arithmetic."""

from tosaref.ir import Kernel, Role
from tosaref.runtime.collector import building
from tosaref.runtime.kernels import Jump, expect, expect_counts
from tosaref.runtime.machine import Machine
from tosaref.runtime.settings import Limits, Settings
from tosaref.runtime.stack import deep_stack
from tosaref.runtime.symbols import Symbols
from tosaref.runtime.values import CAUSE, Allocation, Lens, MemRef, Poisoned, data_of, rearranged, tainted
from tosaref.runtime.verification import verify

__all__ = [
    "CAUSE",
    "Allocation",
    "Jump",
    "Kernel",
    "Lens",
    "Limits",
    "Machine",
    "MemRef",
    "Poisoned",
    "Role",
    "Settings",
    "Symbols",
    "building",
    "data_of",
    "deep_stack",
    "expect",
    "expect_counts",
    "rearranged",
    "tainted",
    "verify",
]
