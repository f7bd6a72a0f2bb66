"""The commands `results show` and `results report`, which say why and where tests failed."""

import difflib
import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roadrank.cli import options
from roadrank.cli.output import print_fields, print_json, print_table
from roadrank.errors import UserError, require
from roadrank.registry.location import DEFAULT_NAME
from roadrank.results.location import HOW_TO_RECORD
from roadrank.system.places import atomic_write, home
from roadrank.text.escaping import printable
from roadrank.text.times import format_time

if TYPE_CHECKING:
    from roadrank.execution.timeline import Timeline
    from roadrank.results.conditions import SetUp
    from roadrank.results.recorded import RecordedRuns

log = logging.getLogger(__name__)

_RUNS_PRINTED = 20  # by eye: they fit on a screen with the output
_RUN_TITLES = {
    "run_at": "time (UTC)",
    "software": "software",
    "branch": "branch",
    "outcome": "outcome",
    "duration_s": "seconds",
    "min_oob_distance_m": "margin (m)",
    "set_up": "set-up",
}


def show(
    test_id: Annotated[str, typer.Argument(metavar="ID", help="The test's id.")],
    branch: options.Branch = "",
    set_up_name: options.SetUpName = None,
    risk_factor: options.RiskFactor = None,
    max_speed: options.MaxSpeed = None,
    oob_tolerance: options.OobTolerance = None,
    params: options.Params = None,
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Show one test's runs, and where and since when it fails."""
    from roadrank.execution.timeline import place_of_failure
    from roadrank.results import recorded
    from roadrank.results.result import PASSED

    record = _runs_of_test(_read_record(model_name, branch), test_id)
    set_up = options.set_up(set_up_name, risk_factor, max_speed, oob_tolerance, params)
    timeline = _timeline(record, set_up, branch)
    (test,) = timeline.tests

    place = None
    if test.first_failed is not None and test.status.name != "errors":
        trajectory = recorded.trajectories(model_name, [test.last_run])[test.last_run]
        place = place_of_failure(test.road, trajectory) if trajectory else None
    runs = _run_fields(record)
    bad_runs = record.number[record.runs.outcome != PASSED].tolist()
    outputs = recorded.outputs(model_name, bad_runs)
    for run, number in zip(runs, record.number.tolist(), strict=True):
        run["output"] = outputs.get(number, "")

    if as_json:
        summary = {
            "id": test.id,
            "origin": timeline.origin,
            "set_up": timeline.condition.set_up.stated,
            "last_passing_version": test.last_passed and test.last_passed.version,
            "first_failing_version": test.first_failed and test.first_failed.version,
            "failed_at": place and place._asdict(),
        }
        print_json(summary | {"runs": runs})
        return

    print_fields(
        {
            "test": test.id,
            "runs": f"{len(runs):,}, {timeline.origin}",
            "set-up": str(timeline.condition.set_up) if timeline.condition.set_up.stated else None,
            "last passed in": str(test.last_passed or "(it has never passed)"),
            "first failed in": test.first_failed and str(test.first_failed),
            "fails at": place and f"{place.distance_m:.0f} m along the road ({place.shape})",
        }
    )
    print()
    _print_runs(runs)
    _print_latest_output(runs)


def report(
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            dir_okay=False,
            help="The page to write. By default, one in .roadrank/reports.",
        ),
    ] = None,
    branch: options.Branch = "",
    set_up_name: options.SetUpName = None,
    risk_factor: options.RiskFactor = None,
    max_speed: options.MaxSpeed = None,
    oob_tolerance: options.OobTolerance = None,
    params: options.Params = None,
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Write a page of tests by nights, with new failures first.

    It prints the path of the page.
    """
    from roadrank.reports.results_page import results_page
    from roadrank.results import recorded

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out writes a page, so {out} must end in .html")
    set_up = options.set_up(set_up_name, risk_factor, max_speed, oob_tolerance, params)
    timeline = _timeline(_read_record(model_name, branch), set_up, branch)

    last_runs = [test.last_run for test in timeline.tests]
    trajectories = recorded.trajectories(model_name, last_runs)
    outputs = recorded.outputs(model_name, last_runs)
    page = out or home() / "reports" / f"results-{model_name}.html"
    with atomic_write(page) as draft:
        draft.write_text(results_page(timeline, model_name, trajectories, outputs), "utf-8")

    if as_json:
        new_failures = [test.id for test in timeline.tests if test.status.name == "new_failures"]
        print_json({"page": page, "tests": len(timeline.tests), "new_failures": new_failures})
    else:
        print(page)


def _read_record(name: str, branch: str) -> "RecordedRuns":
    from roadrank.results import recorded
    from roadrank.results.conditions import DEFAULT_BRANCHES

    record = recorded.read_with_predictions(name, errors=True)
    require(len(record.runs) > 0, f"nothing is recorded for {name} yet; {HOW_TO_RECORD}")
    if branch not in DEFAULT_BRANCHES and branch not in record.runs.branch:
        raise UserError(f"no run is recorded on the branch {branch}; see `roadrank results list`")
    return record


def _runs_of_test(record: "RecordedRuns", test_id: str) -> "RecordedRuns":
    is_test = record.runs.ids == test_id
    if not is_test.any():
        similar = difflib.get_close_matches(test_id, set(record.runs.ids))
        hint = "`roadrank results report` lists the ids"
        if similar:
            hint = f"similar ids are {', '.join(map(repr, similar))}"
        raise UserError(f"no run of {test_id!r} is recorded; {hint}")
    return record.take(is_test)


def _timeline(record: "RecordedRuns", set_up: "SetUp", branch: str) -> "Timeline":
    from roadrank.execution.timeline import timeline_of
    from roadrank.results.conditions import Condition

    timeline = timeline_of(record, Condition(set_up, options.current_software("", branch)))
    on_branch = f"the branch {branch}" if branch else "the default branch"
    require(
        bool(timeline.tests),
        f"no run is recorded on {on_branch} "
        f"under {timeline.condition.set_up}; see `roadrank results list`",
    )
    return timeline


def _run_fields(record: "RecordedRuns") -> list[dict[str, Any]]:
    from roadrank.results.result import FAILED, PASSED

    runs = record.runs
    return [
        {
            "run_at": format_time(run.run_at),
            "software": run.software,
            "branch": run.branch,
            "outcome": {PASSED: "PASS", FAILED: "FAIL"}.get(run.outcome, "ERROR"),
            "duration_s": round(run.duration_s, 1),
            "min_oob_distance_m": round(run.min_oob_distance_m, 3),
            "set_up": runs.set_ups[index].stated,
        }
        for run, index in zip(runs.records(), runs.set_up_index, strict=True)
    ]


def _print_runs(runs: list[dict[str, Any]]) -> None:
    """The latest ones, without the columns that are empty in every row."""
    rows = [{key: _cell(run[key]) for key in _RUN_TITLES} for run in runs[-_RUNS_PRINTED:]]
    keys = [key for key in _RUN_TITLES if any(row[key] for row in rows)]
    print_table(
        [_RUN_TITLES[key] for key in keys],
        [[row[key] for key in keys] for row in rows],
        left=[column for column, key in enumerate(keys) if not isinstance(runs[0][key], float)],
    )
    if len(runs) > _RUNS_PRINTED:
        log.info("These are the latest %d runs; --json gives all", _RUNS_PRINTED)


def _cell(value: Any) -> str:
    from roadrank.results.conditions import SetUp

    if isinstance(value, dict):
        return str(SetUp.from_stated(value)) if value else ""
    return "" if isinstance(value, float) and math.isnan(value) else str(value)


def _print_latest_output(runs: list[dict[str, Any]]) -> None:
    run = next((run for run in reversed(runs) if run["output"]), None)
    if run is not None:
        print(f"\nThe end of the output of its {run['outcome']} at {run['run_at']}:")
        for line in run["output"].expandtabs().splitlines():
            print(f"  {printable(line)}")
