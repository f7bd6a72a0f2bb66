"""The commands `results add`, `results upload` and `results list`."""

import logging
from typing import TYPE_CHECKING, Any

import typer

from roadrank.cli import options, results_show
from roadrank.cli.output import print_fields, print_json, print_table
from roadrank.registry.location import DEFAULT_NAME
from roadrank.results.location import HOW_TO_RECORD, has_record
from roadrank.system.places import check_name
from roadrank.text.times import format_time

if TYPE_CHECKING:
    from roadrank.results.counts import ConditionCounts

log = logging.getLogger(__name__)

app = typer.Typer(help="Add to, list and inspect the recorded results.")
app.command()(results_show.show)
app.command()(results_show.report)

# The keys of `results list --json`, and the title of each one's column in the table.
_LIST_TITLES = {
    "software": "software",
    "branch": "branch",
    "runs": "runs",
    "tests": "tests",
    "failures": "failures",
    "errors": "errors",
    "origin": "results",
    "first": "first (UTC)",
    "last": "last (UTC)",
    "set_up": "set-up",
}


@app.command()
def add(
    data: options.Data,
    software: options.Software = "",
    branch: options.Branch = "",
    at: options.At = None,
    set_up_name: options.SetUpName = None,
    risk_factor: options.RiskFactor = None,
    max_speed: options.MaxSpeed = None,
    oob_tolerance: options.OobTolerance = None,
    params: options.Params = None,
    where: options.Where = None,
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Record runs that were made elsewhere. Adding the same files again adds nothing."""
    from roadrank.results.adding import add_results
    from roadrank.results.files import read_tests

    set_up = options.set_up(set_up_name, risk_factor, max_speed, oob_tolerance, params)
    tests = read_tests(
        data, software=software, branch=branch, run_at=options.run_at(at), set_up=set_up
    )
    results = tests.where(options.wanted_values(where)).results()
    if check_name(model_name) != DEFAULT_NAME and not has_record(model_name):
        log.info("Starting a new record, under the model name %s", model_name)
    added = add_results(model_name, results)
    fields = {
        "added": added,
        "recorded_already": len(results) - added,
        "origin": results.origin,
        "data": f"results:/{model_name}",
    }
    if as_json:
        print_json(fields)
    else:
        print_fields(fields)


@app.command()
def upload(model_name: options.ModelName = DEFAULT_NAME, as_json: options.Json = False) -> None:
    """Copy the local record into a shared database.

    ROADRANK_RESULTS_URI names the database. The local file stays as it is, and uploading it again
    adds only what is new.
    """
    from roadrank.results import adding

    fields = {"added": adding.upload(model_name), "data": f"results:/{model_name}"}
    if as_json:
        print_json(fields)
    else:
        print_fields(fields)


@app.command("list")
def list_(
    where: options.Where = None,
    model_name: options.ModelName = DEFAULT_NAME,
    as_json: options.Json = False,
) -> None:
    """Count the runs under each set-up, version and branch.

    A run that ended in an error is counted only among the errors.
    """
    from roadrank.results import recorded
    from roadrank.results.counts import count_by_condition

    runs = recorded.read(check_name(model_name), errors=True, trajectories=False)
    conditions = count_by_condition(runs.where(options.wanted_values(where)))
    if as_json:
        print_json([_list_fields(counts) for counts in conditions])
    elif conditions:
        _print_conditions(conditions)
    else:
        log.info("Nothing is recorded for %s yet; %s", model_name, HOW_TO_RECORD)


def _list_fields(counts: "ConditionCounts") -> dict[str, Any]:
    return {
        "software": counts.software,
        "branch": counts.branch,
        "set_up": counts.set_up.stated,
        "runs": counts.runs,
        "tests": counts.tests,
        "failures": counts.failures,
        "errors": counts.errors,
        "origin": counts.origin,
        "first": format_time(counts.first_run_at),
        "last": format_time(counts.last_run_at),
    }


def _print_conditions(conditions: list["ConditionCounts"]) -> None:
    """Without the columns that are empty in every row."""
    rows = []
    for counts in conditions:
        set_up = str(counts.set_up) if counts.set_up.stated else ""
        rows.append(_list_fields(counts) | {"set_up": set_up})
    keys = [key for key in _LIST_TITLES if any(row[key] != "" for row in rows)]
    print_table(
        [_LIST_TITLES[key] for key in keys],
        [[str(row[key]) for key in keys] for row in rows],
        left=[column for column, key in enumerate(keys) if isinstance(rows[0][key], str)],
    )
