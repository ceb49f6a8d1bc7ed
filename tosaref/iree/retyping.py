"""The passes with which IREE changes element types on purpose. `input` is the phase that holds them all."""

from tosaref.iree import DIALECT

_CONVERSIONS = (
    "demote-f64-to-f32",
    "demote-i64-to-i32",
    "demote-f32-to-f16",
    "promote-f16-to-f32",
    "promote-bf16-to-f32",
)

DIALECT.retyping |= {"iree-tosa-strip-signedness", "iree-tosa-convert-i48-to-i64", "input"}
DIALECT.replacing.update({f"iree-input-conversion-{name}": name.split("-")[1] for name in _CONVERSIONS}, input="f64")
