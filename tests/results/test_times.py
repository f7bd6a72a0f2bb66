import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest

from roadrank import UserError
from roadrank.results.filters import matching
from roadrank.text.times import parse_duration_s, parse_seconds_or_duration_s, parse_time

EVENING = datetime(2026, 6, 23, 20, 15, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        "2026-06-23T20:15:00Z",
        "2026/6/23 20:15",
        "2026-06-23 20:15 UTC",
        "23.06.2026 20:15",
        "23.06.26 20:15",
        "6/23/2026 8:15 PM",
        "23 June 2026 22:15 +02:00",
        "Tue Jun 23 2026 22:15:00 GMT+0200",
        f"{EVENING:.0f}",
        f"{EVENING}",
        f"{EVENING * 1000:.0f}",
    ],
)
def test_a_time_as_people_write_it(text):
    assert parse_time(text, "--at") == EVENING


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03.04.2026", "either way round"),
        ("3 4 2026", "either way round"),
        ("26-06-23", "first or last"),
        ("June 2026", "lacks a day"),
        ("20:15", "lacks a day"),
        ("23 June 2026 20:15 CST", "must be an offset"),
        ("46196", "spreadsheet"),
        ("31.02.2026", "not a date"),
        ("yesterday", "not a date"),
    ],
)
def test_a_doubtful_time_is_refused(text, cause):
    with pytest.raises(ValueError, match=f"--at is .*{cause}.*write it as 2027-01-31"):
        parse_time(text, "--at")


@pytest.mark.parametrize("day", ["2026-06-23", "23 June 2026"])
def test_a_date_in_a_filter_is_its_whole_day(day):
    assert matching("run_at", np.array([EVENING, EVENING + 86400]), [day]).tolist() == [True, False]


@pytest.mark.slow
def test_an_iso_time_does_not_import_dateutil():
    code = "import sys, roadrank.text.times as t; t.parse_time('2026-06-23', '')\n"
    code += "print('dateutil' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_only_a_number_alone_may_lack_its_unit():
    texts = ("90", " 2.5 ", "1h30m")
    assert [parse_seconds_or_duration_s(text, "--timeout") for text in texts] == [90, 2.5, 5400]
    with pytest.raises(UserError, match="'1h30', whose last number needs a unit"):
        parse_seconds_or_duration_s("1h30", "--timeout")
    with pytest.raises(UserError, match="with its unit"):
        parse_duration_s("90", "--budget")
