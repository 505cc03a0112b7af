import pytest

from montok.text.characters import nfc
from montok.text.round_trip import Fidelity, comes_back, fidelity, outer_spaces


def test_text_comes_back_only_with_the_changes_that_the_caller_allows():
    text, decoded = "cafe\u0301", " caf\u00e9"
    assert comes_back(text, text)
    assert not comes_back(text, decoded, nfc)
    assert not comes_back(text, decoded, outer_spaces)
    assert comes_back(text, decoded, nfc, outer_spaces)


@pytest.mark.parametrize(
    ("decoded", "grade"),
    [
        ("Cafe\u0301 10\u2076", Fidelity.EXACT),
        ("Caf\u00e9 10\u2076", Fidelity.EQUIVALENT),
        ("caf\u00e9  106", Fidelity.ALTERED),
        ("Cafe 10\u2076", Fidelity.LOST),
    ],
)
def test_a_round_trip_is_graded_by_what_it_changed(decoded, grade):
    assert fidelity("Cafe\u0301 10\u2076", decoded) == grade
