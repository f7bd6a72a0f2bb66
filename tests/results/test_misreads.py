"""Files that could be misread in silence. Each is read right, or refused with its cause."""

import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import ODD_FILES, SHARED, needs_shared, wavy, write_json

import roadrank
from roadrank import UserError
from roadrank.results import store
from roadrank.results.readers import json_tests
from roadrank.results.result import FAILED, NO_RESULT, PASSED, Result
from roadrank.results.testset import TestSet
from roadrank.text.times import parse_time

MORE = ODD_FILES / "more"
SPARSE = [[0, 0], [55, 0], [85, 32], [62, 74], [8, 82]]
ROAD_CELL = f'"{SPARSE}"'


def read_csv(*lines):
    Path("a.csv").write_text("\n".join(lines), encoding="utf-8")
    return roadrank.read("a.csv")


def read_column(header, *cells):
    return read_csv(f"road,{header}", *(f"{ROAD_CELL},{cell}" for cell in cells))


def read_json(contents):
    return roadrank.read(write_json("a.json", contents))


@pytest.mark.parametrize(
    ("name", "outcomes", "length_m"),
    [
        ("log-stalled.json", [NO_RESULT], None),
        ("log-crashed.json", [NO_RESULT], None),
        ("flag-and-error.json", [PASSED, FAILED, NO_RESULT, NO_RESULT], None),
        ("two-runs-one-id.csv", [PASSED, PASSED], 158),
        ("extra-key.json", [NO_RESULT, NO_RESULT], 201),
        ("speed-column.csv", [NO_RESULT], 180),
        ("numpy-cells.csv", [PASSED], 212),
    ],
)
def test_each_kind_is_read_right(name, outcomes, length_m):
    tests = roadrank.read(MORE / name)
    assert tests.outcome.tolist() == outcomes
    if length_m:
        assert tests.length_m == pytest.approx(length_m, rel=0.01)


@pytest.mark.parametrize(
    ("short_by_m", "success", "has_positions", "outcome"),
    [
        (10, True, True, PASSED),
        (40, True, True, NO_RESULT),
        (40, True, False, PASSED),
        (0, False, True, NO_RESULT),
    ],
)
def test_a_log_passes_only_if_its_run_finished(short_by_m, success, has_positions, outcome):
    states = [{"timer": x, "is_oob": False} for x in range(101 - short_by_m)]
    if has_positions:
        states = [state | {"pos": [state["timer"], -2, 0]} for state in states]
    log = {"info": {"success": success}, "road": {"nodes": [[0, 0], [100, 0]]}, "records": states}
    assert read_json(log).outcome.tolist() == [outcome]


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("name", ["frenetic-logs.json.gz", "deepatash-logs.json.gz"])
def test_every_real_log_has_a_result(name):
    assert NO_RESULT not in roadrank.read(SHARED / "data" / name).outcome  # some are copies


def test_an_outcome_against_its_flag_is_refused():
    with pytest.raises(UserError, match="the outcome is 'FAIL', but has_failed is False"):
        read_json({"road_points": SPARSE, "test_outcome": "FAIL", "has_failed": False})


@pytest.mark.parametrize(
    ("keys", "is_splined"),
    [
        ({}, False),
        ({"id": 4, "description": "a bend"}, False),
        (
            {"test_id": "a", "test_outcome": "PASS", "test_duration": 9, "min_oob_distance": 1},
            False,
        ),
        ({"is_valid": True, "has_failed": False}, False),
        ({"validation_message": ""}, True),
        ({"predicted_test_outcome": None}, True),
        ({"interpolated_points": []}, True),
    ],
    ids=str,
)
def test_only_a_simulators_key_marks_control_points(keys, is_splined):
    (road,) = read_json({"road_points": SPARSE} | keys).roads
    assert (len(road) > len(SPARSE)) == is_splined


def test_what_a_runner_wrote_includes_its_margin():
    written = {"test_outcome": "PASS", "min_oob_distance": 0.4, "timestamp": 12.5}
    run, has_verdict = json_tests.written_run(json.dumps(written).encode())
    assert (run.outcome, run.min_oob_distance_m, has_verdict) == (PASSED, 0.4, True)


def test_two_roads_in_one_table_are_never_joined():
    with pytest.raises(UserError, match="line 44: the header is repeated"):
        roadrank.read(MORE / "two-blocks.csv")

    rows = [row for row in (MORE / "two-blocks.csv").read_text().split() if row != "x,y"]
    second_road = [row.split(",") for row in rows[40:]]
    moved = [f"{x},{float(y) + 50}" for x, y in second_road]
    with pytest.raises(UserError, match=r"another road seems to begin at \(0, 50\)"):
        read_csv("name,x,y", *(f"suite,{row}" for row in rows[:40] + moved))

    with pytest.raises(UserError, match=r"another road seems to begin at \(0, 0\)"):
        read_csv("test_id,x,y", *(f"a,{x},{y}" for x, y in SPARSE * 2))


def test_two_sparse_roads_under_one_name_are_never_joined():
    with pytest.raises(UserError, match="if 'track' names the tests"):
        read_csv("name,track,x,y", "suite,a,0,0", "suite,a,40,0", "suite,b,0,5", "suite,b,40,5")
    with pytest.raises(UserError, match="the header is repeated"):
        read_csv("name,x,y", "suite,0,0", "suite,40,0", "name,x,y", "suite,0,5", "suite,40,5")
    assert len(read_csv("name,x,y", "a,0,0", "a,40,0", "name,x,y", "b,0,5", "b,40,5")) == 2


def test_a_long_straight_or_a_closed_loop_is_one_road():
    assert len(read_csv("x,y", "0,0", "2,0", "4,0", "204,0", "206,0.2", "208,0.6")) == 1
    assert len(read_csv("x,y", "0,0", "0,0", "0,0", "50,0", "50,50", "0,50", "0,0")) == 1


def test_an_id_that_differs_in_one_row_is_joined_or_named(caplog):
    assert len(read_csv("id,x,y", "c\u00f4te,0,0", "co\u0302te,9,0", "c\u00f4te,20,0")) == 1
    read_csv("id,x,y", "a*,0,0", "a,9,0", "a,20,0")
    assert "only one row has the id 'a*'" in caplog.text


def test_y_as_the_height_is_refused_but_a_hill_is_not():
    with pytest.raises(UserError, match="swap y and z"):
        roadrank.read(MORE / "height-second.csv")
    for points in ([[x, 0.5, z] for x, z in SPARSE], [{"x": x, "y": 0, "z": z} for x, z in SPARSE]):
        with pytest.raises(UserError, match="swap y and z"):
            read_json({"road_points": points})
    assert read_csv("x,y,z", "0,0,0", "100,0,8").length_m.tolist() == [100]


def test_a_cell_may_hold_a_long_road():
    cell = str([(point.real, point.imag) for point in wavy(2000, spacing_m=0.5).tolist()])
    assert len(cell) > 131_072
    assert read_csv("name,road", f'a,"{cell}"').length_m == pytest.approx(2000, rel=0.01)


def test_a_road_cell_that_cannot_be_read_shows_where():
    with pytest.raises(UserError, match=r"line 2: .* cannot be read from 'nowhere"):
        read_csv("name,road", 'a,"[(0, 0), (nowhere, 4)]"')


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("duration (ms)", "41500"),
        ("Duration [ms]", '"41,500.0"'),
        ("duration_ms", "41500"),
        ("duration in ms", "41500"),
        ("duration", "41500 ms"),
        ("duration (s)", "41.5 s"),
        ("duration\n,[ms]", "41500"),
    ],
)
def test_a_unit_is_converted_wherever_it_stands(header, cell):
    assert read_column(header, cell).duration_s.tolist() == [41.5]
    assert read_csv(f"x,y,{header}".replace("\n", "\n,"), f"0,0,{cell}", "9,0").duration_s == 41.5


def test_units_of_the_set_up_and_in_json():
    tests = roadrank.read(MORE / "units-in-header.csv")
    assert tests.duration_s.tolist() == [41.5, 18.25]
    assert tests.max_speed_kmh == pytest.approx(120.7, abs=0.01)
    tests = read_json({"road_points": SPARSE, "duration (min)": 2, "oob_tolerance": "50%"})
    assert (tests.duration_s[0], tests.oob_tolerance[0]) == (120, 0.5)
    with pytest.raises(UserError, match="'40 frames'; its unit must be one of seconds"):
        read_column("duration (frames)", 40)


def test_a_measurement_is_not_a_set_up(caplog):
    assert not roadrank.read(MORE / "measured-as-set-up.csv").usual_set_up.stated
    assert "if it is the set-up, call it max_speed_kmh" in caplog.text
    assert not read_column("oob", 0, 0, 1, 1).usual_set_up.stated
    assert read_column("max_speed", 50, 50, 70, 70).max_speed_kmh.tolist() == [50, 50, 70, 70]
    assert read_column("max_speed_kmh", 50, 70).max_speed_kmh.tolist() == [50, 70]
    test = {"road_points": SPARSE, "meta_data": {"run_config": {"oob": 1}}}
    assert read_json(test).oob_tolerance.tolist() == [1]


def test_a_margin_is_read_or_its_loss_is_reported(caplog):
    margins_m = read_column("min_oob_distance", "(0.8)", "0.8-", "-80 cm", "n/a").min_oob_distance_m
    np.testing.assert_equal(margins_m, [-0.8, -0.8, -0.8, np.nan])
    assert not caplog.text
    assert read_column("outcome,min_oob_distance", "PASS,narrow").outcome.tolist() == [PASSED]
    assert "left out 1 of its margins: min_oob_distance is 'narrow'" in caplog.text


def test_a_day_first_date_is_recorded_as_its_iso_form(cli):
    cli("results", "add", MORE / "day-first.csv")
    as_iso = roadrank.read(MORE / "same-as" / "day-first.csv")
    assert sorted(roadrank.read("results:/roadrank").run_at) == sorted(as_iso.run_at)


@pytest.mark.parametrize(
    ("other", "iso"), [("23/06/2026", "2026-04-03"), ("6/23/26", "2026-03-04")]
)
def test_the_other_dates_of_a_file_settle_day_and_month(other, iso):
    assert read_column("date", "03/04/2026", other).run_at[0] == parse_time(iso, "")
    with pytest.raises(UserError, match="'03/04/2026', whose day and month"):
        read_column("date", "03/04/2026", "05/06/2026")


@pytest.mark.slow
def test_a_data_set_is_read_holding_its_points_once():
    road = wavy(400)
    tests = TestSet.of([Result(str(number), road + number, PASSED) for number in range(20_000)])
    store.write(tests, Path("set.parquet"))
    tracemalloc.start()
    read = roadrank.read("set.parquet")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert read.fingerprint == tests.fingerprint
    assert peak_bytes < 1.4 * tests.roads.points.nbytes


@pytest.fixture
def params():
    pytest.importorskip("hydra")
    from roadrank.project import params

    return params


def test_a_version_in_params_yaml_is_never_another(params):
    shutil.copy(MORE / "params-version.yaml", "params.yaml")
    with pytest.raises(UserError, match=r'reads data.where.software: 2.10 as 2.1; .* as "2.10"'):
        params.overrides()
    Path("params.yaml").write_text('data: {where: {software: ["2.10", 3], oob_tolerance: 0.50}}')
    assert params.config().data.where == {"software": ["2.10", 3], "oob_tolerance": "0.5"}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ((MORE / "params-tab.yaml").read_bytes(), "params.yaml, line 2: .* not tabs"),
        (b"seed: 1\nseed: 2\n", "params.yaml, line 2: .*duplicate key"),
        (b"seed:3\n", "a space after each colon"),
        (b"seed: ${nowhere}\n", "params.yaml: .*nowhere"),
        ("seed: 3".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_broken_params_yaml_is_one_line(params, contents, message):
    Path("params.yaml").write_bytes(contents)
    with pytest.raises(UserError, match=message) as raised:
        params.overrides()
    assert "\n" not in str(raised.value)
