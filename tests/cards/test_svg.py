from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from montok_cards.svg import Series, line_chart, linear_axis, log_axis

SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.parametrize("axis_for", [linear_axis, log_axis])
@given(st.lists(st.floats(0.01, 1e9), min_size=1, max_size=4))
def test_an_axis_holds_every_value_and_has_a_few_ticks(axis_for, values):
    axis = axis_for(values)
    assert all(-1e-4 <= axis.share(value) <= 1 + 1e-4 for value in [*values, *axis.ticks])
    assert 1 <= len(axis.ticks) <= 10


def test_labels_stay_text_and_a_log_axis_spaces_ratios_evenly():
    series = Series("<b>&\x00", [(10, 1), (100, 2), (1000, 3)])
    chart = ElementTree.fromstring(line_chart("<i>", [series], "x", log_x=True))
    texts = [text.text for text in chart.iter(f"{SVG}text")]
    assert texts[0] == "<i>" and texts[-1].startswith("<b>&")
    points = next(chart.iter(f"{SVG}polyline")).get("points").split()
    first, second, third = (float(point.split(",")[0]) for point in points)
    assert second - first == pytest.approx(third - second, abs=0.2)


def test_dots_beyond_the_line_stay_inside_the_axes():
    series = Series("seeds", [(1, 0), (2, 10)], dots=[(1, -20), (2, 50)])
    chart = ElementTree.fromstring(line_chart("Scores", [series], "x"))
    assert {"-20", "60"} <= {text.text for text in chart.iter(f"{SVG}text")}
