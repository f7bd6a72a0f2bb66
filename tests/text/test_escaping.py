import json
import math

import pytest

from roadrank.errors import UserError
from roadrank.text.escaping import markdown_text, without_nan
from roadrank.text.times import parse_duration_s


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("__init__", "&#95;&#95;init&#95;&#95;"),
        ("10. road", "10&#46; road"),
        ("10.5 road_a", "10.5 road_a"),
    ],
)
def test_an_id_starts_no_emphasis_and_no_list_in_markdown(text, escaped):
    assert markdown_text(text) == escaped


def test_json_holds_no_nan_and_no_infinity():
    assert json.dumps(without_nan({"a": (math.nan, -math.inf, 1.0)})) == '{"a": [null, null, 1.0]}'


def test_only_a_units_own_ending_is_taken():
    assert parse_duration_s("1hr 30min 5sec", "--budget") == 5405
    with pytest.raises(UserError):
        parse_duration_s("5din", "--budget")
