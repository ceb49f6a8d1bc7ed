"""Values, scopes and the loop over operations that both evaluators share. It holds no arithmetic."""

from tosaref.ir import Kernel, Role
from tosaref.runtime.collector import building
from tosaref.runtime.fusion import Chain, Chains, DeclinedError, Fusion, Planned
from tosaref.runtime.kernels import Jump, expect, expect_counts
from tosaref.runtime.machine import Machine
from tosaref.runtime.settings import Limits, Settings
from tosaref.runtime.shadows import HANDLE
from tosaref.runtime.stack import deep_stack
from tosaref.runtime.symbols import Symbols
from tosaref.runtime.values import Allocation, Lens, MemRef, Shadowed, data_of, rearranged, shadowed
from tosaref.runtime.verification import verify

__all__ = [
    "HANDLE",
    "Allocation",
    "Chain",
    "Chains",
    "DeclinedError",
    "Fusion",
    "Jump",
    "Kernel",
    "Lens",
    "Limits",
    "Machine",
    "MemRef",
    "Planned",
    "Role",
    "Settings",
    "Shadowed",
    "Symbols",
    "building",
    "data_of",
    "deep_stack",
    "expect",
    "expect_counts",
    "rearranged",
    "shadowed",
    "verify",
]
