"""The memref dialect."""

from tosaref.lowered.memref.layouts import buffer_holding

__all__ = ["buffer_holding"]
