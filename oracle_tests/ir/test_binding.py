import pytest

from tosaref.ir import Attributes, IllegalError, Number, Operation


class Axis(Attributes):
    without_effect = ("hint",)
    axis: int


class Roll(Axis):
    in_: int = 1


def test_a_record_has_the_fields_of_its_bases_and_their_defaults():
    record = Roll.of(Operation("toy.roll", attributes={"axis": Number(2)}))
    assert vars(record) == {"axis": 2, "in_": 1}
    assert {record, Roll(axis=2)} == {Roll(axis=2, in_=1)} != {Roll(axis=2, in_=3)}
    assert Roll.names() == {"axis", "in", "hint"}


def test_a_record_is_whole_and_frozen():
    with pytest.raises(IllegalError, match="needs the attribute 'axis'"):
        Roll.of(Operation("toy.roll", attributes={"in": Number(2)}))
    for wrong in ({}, {"axis": 0, "shift": 1}):
        with pytest.raises(TypeError):
            Roll(**wrong)
    with pytest.raises(AttributeError):
        Roll(axis=0).axis = 1
