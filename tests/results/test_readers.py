import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import SHARED, competition_tests, needs_shared, wavy, write_json
from scipy.special import fresnel

import roadrank
from roadrank import UserError
from roadrank.results import files, sources, store
from roadrank.results.result import FAILED, NO_RESULT, PASSED, Result
from roadrank.results.testset import TestSet
from roadrank.roads.geometry import lengths_m

ROAD = wavy(100).round(4)
PAIRS = [[p.real, p.imag] for p in ROAD.tolist()]
ONE = competition_tests(TestSet.of([Result("a", ROAD, FAILED, 12.5, "c")]))[0]


def xodr(test_id="a", outcome="FAIL", duration="12.5", valid="True"):
    pieces = "".join(
        f'<geometry x="{x}" y="{y}" hdg="0" length="1"><line/></geometry>' for x, y in PAIRS
    )
    info = (
        f'<sdc_test_info test_id="{test_id}" test_outcome="{outcome}" '
        f'test_duration="{duration}" is_valid="{valid}"/>'
    )
    set_up = '<run_config rf="1.5" oob="0.5" max_speed="120"/>'
    road = f'<road id="1"><planView>{pieces}</planView></road>'
    return f"<OpenDRIVE><header>{info}{set_up}</header>{road}</OpenDRIVE>"


def csv_text(header="test_id,x,y,outcome,duration", separator=",", mark="."):
    rows = (
        separator.join(["a", str(x), str(y), "FAIL", "12.5"]).replace(".", mark) for x, y in PAIRS
    )
    return "\n".join([header, *rows]) + "\n"


SAME_TEST = {
    "array.json": json.dumps([ONE]),
    "lines.jsonl": f"\r\n{json.dumps(ONE)}\r\n\r\n",
    "bom.JSON": "\ufeff" + json.dumps([ONE], indent=2),
    "case.json": json.dumps([ONE])
    .replace("road_points", "roadPoints")
    .replace("FAIL", " fail")
    .replace('"x"', '"X"'),
    "scissor.json": json.dumps(
        {
            "test_id": "a",
            "test_outcome": "FAIL",
            "test_duration": 12.5,
            "road_points": PAIRS[::10],
            "interpolated_road_points": [[*pair, -28, 10] for pair in PAIRS],
        }
    ),
    "cps.json": json.dumps(
        {
            "id": "a",
            "is_valid": True,
            "test_outcome": "FAIL",
            "road_points": PAIRS[::20],
            "interpolated_points": PAIRS,
            "execution_data": [[0, []], [12.5, []]],
        }
    ),
    "sensodat.xodr": xodr(),
    "plain.csv": csv_text(),
    "excel.csv": "\ufeffsep=;\r\nMy results;;\r\n\r\n"
    + csv_text("Test ID;X (m);Y (m);Outcome;Duration", ";", ",")
    + ";;;;",
    "summed.csv": csv_text("test,x,y,outcome,duration\n,[m],[m],,[s]")
    + "Total,8000,4000,,1262.5\n",
    "dashes.csv": csv_text("test,x,y,outcome,duration\n,-,-,,-"),
    "tabs.tsv": csv_text("ID\tx\ty\tresult\tduration_s", "\t"),
    "shuffled.csv": "y,seq,x,test,failed,duration\n"
    + "".join(f"{y},{n},{x},a,1,12.5\n" for n, (x, y) in reversed(list(enumerate(PAIRS)))),
}


@pytest.mark.parametrize("packing", ["plain", "gzip", "zip"])
@pytest.mark.parametrize("file_name", SAME_TEST)
def test_every_format_gives_the_same_test(file_name, packing):
    data = SAME_TEST[file_name].encode()
    path = Path({"plain": file_name, "gzip": f"{file_name}.gz", "zip": "all.zip"}[packing])
    if packing == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"set/{file_name}", data)
            archive.writestr("set/sim_data/sensors.json", "not read")
            archive.writestr(f"__MACOSX/set/._{file_name}", "not read")
    else:
        path.write_bytes(gzip.compress(data) if packing == "gzip" else data)
    (record,) = roadrank.read(path).records()
    assert (record.id, record.outcome, record.duration_s) == ("a", FAILED, 12.5)
    assert (record.road == ROAD).all()


PARAMS = {"weather": "fog", "Wet Road": True, "cars": 3, "unset": None}
CONDITION = {"software": "v2", "branch": "new-planner", "set_up_params": PARAMS}
PARAMS_CELL = '"' + json.dumps(PARAMS).replace('"', '""') + '"'
WITH_CONDITION = {
    "top.json": json.dumps(ONE | CONDITION),
    "nested.json": json.dumps(ONE | {"meta_data": {"run_config": CONDITION}}),
    "points.csv": "id,x,y,software,branch,set_up_params\n"
    f"a,0,0,v2,new-planner,{PARAMS_CELL}\n"
    "a,90,0,,,\n",
    "tests.csv": "road,software,Branch,set_up_params\n"
    f'"[(0, 0), (90, 0)]",v2,new-planner,{PARAMS_CELL}\n',
    "road.xodr": xodr().replace(
        "<run_config ",
        f"<run_config software='v2' branch='new-planner' set_up_params='{json.dumps(PARAMS)}' ",
    ),
}


@pytest.mark.parametrize("file_name", WITH_CONDITION)
def test_every_format_gives_the_branch_and_the_params(file_name):
    Path(file_name).write_text(WITH_CONDITION[file_name])
    tests = roadrank.read(file_name)
    assert tests.software.tolist() == ["v2"]
    assert tests.branch.tolist() == ["new-planner"]
    assert dict(tests.usual_set_up.params) == {"weather": "fog", "Wet Road": "true", "cars": "3"}


@pytest.mark.parametrize("repeats", [1, 2500])
def test_parquet_keeps_every_column(repeats):
    records = [
        Result(
            "=é", ROAD, NO_RESULT, np.nan, "c", True, 1.5, 120, 0.5, False, "a.json", 1.8e9, "v2"
        ),
        Result("b", ROAD[:0], PASSED, 3.0),
    ]
    tests = TestSet.of(records * repeats)
    store.write(tests, Path("set.parquet"))
    read = roadrank.read("set.parquet")
    assert read.fingerprint == tests.fingerprint
    assert (read.valid == tests.valid).all() and (read.source == tests.source).all()


def test_sparse_control_points_are_splined_but_a_given_road_is_not():
    write_json("generated.json", {"road_points": PAIRS[::10], "is_valid": True})
    write_json("course.json", [{"test_id": "a", "road_points": PAIRS[::10], "has_failed": False}])
    assert (
        np.abs(roadrank.read("generated.json").roads[0][:, None] - wavy(100, spacing_m=0.05))
        .min(1)
        .max()
        < 0.06
    )
    assert len(roadrank.read("generated.json").roads[0]) == 100
    course = roadrank.read("course.json")
    assert (
        (course.roads[0] == ROAD[::10]).all()
        and course.outcome[0] == PASSED
        and np.isnan(course.duration_s[0])
    )


def spiral_end(length_m, rate):
    sine, cosine = fresnel(length_m * np.sqrt(rate / np.pi))
    return np.sqrt(np.pi / rate) * (cosine + 1j * sine)


@pytest.mark.parametrize(
    ("shape", "length_m", "end"),
    [
        ("<line/>", 80, 80),
        ('<arc curvature="0.02"/>', 25 * np.pi, 50 + 50j),
        ('<spiral curvStart="0" curvEnd="0.04"/>', 80, spiral_end(80, 0.04 / 80)),
        ('<poly3 a="0" b="0.75" c="0" d="0"/>', 50, 40 + 30j),
        (
            '<paramPoly3 aU="0" bU="30" cU="0" dU="0" aV="0" bV="0" cV="20" dV="0"/>',
            37.363,
            30 + 20j,
        ),
        (
            '<paramPoly3 pRange="arcLength" aU="0" bU="0.6" cU="0" dU="0" '
            'aV="0" bV="0.8" cV="0" dV="0"/>',
            50,
            30 + 40j,
        ),
    ],
)
def test_opendrive_shapes_are_followed(shape, length_m, end):
    geometry = f'<geometry x="5" y="7" hdg="{np.pi / 2}" length="{length_m}">{shape}</geometry>'
    marks = "<lanes><roadMark><type><line length='3'/></type></roadMark></lanes>"
    Path("road.xodr").write_text(
        f"<OpenDRIVE><road id='1'><planView>{geometry}</planView>{marks}</road></OpenDRIVE>"
    )
    tests = roadrank.read("road.xodr")
    assert tests.roads[0][-1] == pytest.approx(5 + 7j + 1j * end, abs=0.01)
    assert lengths_m(tests.roads)[0] == pytest.approx(length_m, abs=0.02)


def test_invalid_and_never_run_tests_are_never_passes(caplog):
    Path("1.xodr").write_text(xodr("set/odr/1", "PASS", valid="False"))
    Path("2.xodr").write_text(xodr("set/odr/2", "NOT_EXECUTED", "None"))
    Path("3.xodr").write_text(xodr("set/odr/3", "PASS"))
    tests = roadrank.read("*.xodr")
    assert tests.outcome.tolist() == [NO_RESULT, NO_RESULT, PASSED]
    assert tests.results().ids.tolist() == ["set/odr/3"] and "Left out 2 tests" in caplog.text
    assert (
        len(tests.where({"campaign": "s*", "risk_factor": 1.5, "max_speed_kmh": ["120.00"]})) == 3
    )
    with pytest.raises(UserError, match=r"risk_factor are: 1\.5"):
        tests.where({"risk_factor": 2})


BROKEN = [
    ("a.json", json.dumps([ONE, ONE])[:-1], "cut short"),
    ("a.json", '[\n{"road_points": [}]', "line 2, column"),
    (
        "a.json",
        json.dumps([ONE, {"road_points": [{"x": 1}]}]),
        "test 2 .* a number for x and for y",
    ),
    ("a.json", json.dumps([ONE]).replace("FAIL", "CRASH"), "the outcome is 'CRASH'"),
    ("a.json", json.dumps([ONE]).replace("12.5", '"12,5"'), "test_duration is '12,5'"),
    ("a.json", '{"test_id": "a"}', "no list of road_points"),
    ("a.json", "", "empty"),
    ("a.json", json.dumps(ONE | {"set_up_params": "fog"}), "'fog'; it must be a JSON object"),
    ("a.json", json.dumps(ONE | {"set_up_params": ["fog"]}), "set_up_params is"),
    ("a.json", "[" + '{"a":' * 100_000, "recursion"),
    ("a.json", json.dumps([ONE]).encode("utf-16"), "save it as UTF-8"),
    ("a.json.gz", gzip.compress(json.dumps([ONE]).encode())[:-20], "ended before"),
    ("a.xodr", xodr()[:-20], "not valid XML .*line 1"),
    ("a.xodr", '<!DOCTYPE a [<!ENTITY e "text">]>' + xodr(), "entities are refused"),
    ("a.csv", "id,x,y\na,1,2\na,one,3\n", "line 3: x is 'one'"),
    ("a.csv", "id;x;y\na;1.5;2\na;1,234;3\n", "line 3: x is '1,234', but earlier"),
    ("a.csv", "id,x,y\na,1,5,2,5\n", "line 2: it has 5 cells"),
    (
        "a.csv",
        "id,x,y,outcome\na,1,2,PASS\na,9,3,FAIL\n",
        "line 3: 'a' has the outcome 'FAIL' here and 'PASS'",
    ),
    ("a.csv", "id,x,y,outcome\na,1,2,1\na,9,3,1\n", "the outcome is '1'"),
    ("a.csv", "id,x (ft),y (ft)\na,1,2\n", "must be given in metres"),
    ("a.csv", "scenario,x,y\na,1,2\nb,1,2\n", "if 'scenario' names the tests"),
    ("a.parquet", "PAR1", "arquet"),
]


@pytest.mark.parametrize(
    ("file_name", "content", "message"), BROKEN, ids=[row[2] for row in BROKEN]
)
def test_a_broken_file_is_named_with_its_cause(file_name, content, message, caplog):
    write_json("set/good.json", [ONE])
    Path("set", file_name).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(UserError, match=f"set.{file_name}: .*{message}"):
        roadrank.read("set")
    assert (
        len(files.read_tests(["set"], skip_broken=True)) == 1
        and f"Skipped {Path('set', file_name)}" in caplog.text
    )


def test_other_files_in_a_folder_are_passed_over_aloud(caplog):
    write_json("set/good.json", [ONE])
    Path("set/generation_stats.csv").write_text("generated,valid\n5,4\n")
    assert len(roadrank.read("set")) == 1 and "generation_stats.csv" in caplog.text
    with pytest.raises(UserError, match="no header"):
        roadrank.read("set/generation_stats.csv")


def test_archives_are_bounded(monkeypatch):
    Path("big.json.gz").write_bytes(gzip.compress(b" " * 20_000))
    with zipfile.ZipFile("big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.json", " " * 20_000)
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 10_000)
    for path in ("big.json.gz", "big.zip"):
        with pytest.raises(UserError, match="holds more than"):
            roadrank.read(path)
    monkeypatch.setattr(sources, "MAX_ARCHIVE_BYTES", 10_000)
    with pytest.raises(UserError, match="unpacks to more than"):
        roadrank.read("big.zip")


@needs_shared
@pytest.mark.parametrize(
    ("source", "tests", "failed", "passed"),
    [
        ("sensodat-ambiegen.json", 768, 331, 437),
        ("rilast.json.gz", 5411, 453, 4958),
        ("scissor-sample", 201, 117, 84),
        ("formats/cps-competition", 4, 1, 1),
        ("formats/sensodat-xodr", 1, 1, 0),
        ("formats/sdc-scissor", 3, 0, 3),
    ],
)
@pytest.mark.slow
def test_the_published_files(source, tests, failed, passed):
    read = roadrank.read(SHARED / "data" / source)
    assert (len(read), read.failed.sum(), (read.outcome == PASSED).sum()) == (tests, failed, passed)
    assert np.isfinite(lengths_m(read.roads)).all()


@pytest.mark.slow
def test_several_processes_read_what_one_does_and_name_the_same_broken_file(monkeypatch, caplog):
    monkeypatch.setattr(files, "_PARALLEL_FROM_BYTES", 0)
    monkeypatch.setattr(files, "cores", lambda: 2)
    with zipfile.ZipFile("set.zip", "w") as archive:
        for number in range(150):
            archive.writestr(
                f"{number}.xodr", xodr(number, duration=number + 1)[: None if number != 77 else 50]
            )
    alone, together = (
        files.read_tests(["set.zip"], skip_broken=True, parallel=parallel)
        for parallel in (False, True)
    )
    assert (
        len(together) == 149
        and together.fingerprint == alone.fingerprint
        and caplog.text.count("77.xodr") == 2
    )
    with pytest.raises(roadrank.UserError, match=r"77\.xodr: not valid XML"):
        files.read_tests(["set.zip"], parallel=True)
