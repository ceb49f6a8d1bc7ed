"""The table of operations that can be generated. `const_shape` and `yield` come with the operators that use them."""

from __future__ import annotations

from tosaref.generate.programs import control, conversions, elementwise, layout, tensor_operators

FAMILIES = {
    **elementwise.FAMILIES,
    **layout.FAMILIES,
    **conversions.FAMILIES,
    **tensor_operators.FAMILIES,
    **control.FAMILIES,
}
