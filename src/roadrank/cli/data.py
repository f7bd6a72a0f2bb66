import logging
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roadrank.cli import options
from roadrank.cli.output import print_fields, print_json
from roadrank.errors import UserError
from roadrank.system.places import home
from roadrank.text.escaping import counted

if TYPE_CHECKING:
    from roadrank.results.testset import TestSet

log = logging.getLogger(__name__)

app = typer.Typer(help="Import, fetch, simulate and describe data sets.")

Out = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.parquet", help="The file to write. By default, one in .roadrank/data."
    ),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace --out even if runs in it are then lost.")
]
SkipBroken = Annotated[
    bool, typer.Option("--skip-broken", help="Name each broken file and continue.")
]


class Public(StrEnum):
    sensodat = "sensodat"
    sample = "sample"


@app.command("import")
def import_(
    data: options.Data,
    out: Out = None,
    where: options.Where = None,
    software: options.Software = "",
    branch: options.Branch = "",
    at: options.At = None,
    set_up_name: options.SetUpName = None,
    risk_factor: options.RiskFactor = None,
    max_speed: options.MaxSpeed = None,
    oob_tolerance: options.OobTolerance = None,
    params: options.Params = None,
    skip_broken: SkipBroken = False,
    overwrite: Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Store results as one Parquet file, and print its path."""
    from roadrank.results.files import read_tests

    set_up = options.set_up(set_up_name, risk_factor, max_speed, oob_tolerance, params)
    tests = read_tests(
        data, skip_broken, software, options.run_at(at), set_up, parallel=True, branch=branch
    )
    results = tests.where(options.wanted_values(where)).results()
    _store(results, out, overwrite, as_json)


@app.command()
def simulate(
    tests: Annotated[
        int, typer.Option(min=1, max=1_000_000, help="How many tests to simulate.")
    ] = 4000,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the roads and runs.")] = 0,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Generate roads and drive them with the stand-in driver.

    The results are marked as simulated.
    """
    from roadrank.simulation import results
    from roadrank.system import progress

    with progress.task("simulating"):
        simulated = results.simulate(tests, seed)
    _store(simulated, out, overwrite, as_json)


@app.command()
def describe(
    data: options.Data,
    where: options.Where = None,
    skip_broken: SkipBroken = False,
    as_json: options.Json = False,
) -> None:
    """Count outcomes, durations, duplicates and conflicts."""
    from roadrank.results import summary
    from roadrank.results.files import read_tests

    tests = read_tests(data, skip_broken, parallel=True)
    description = summary.describe(tests.where(options.wanted_values(where)))
    if as_json:
        print_json(description)
    else:
        print_fields(description | {"campaigns": _named_campaigns(description["campaigns"])})


@app.command()
def fetch(
    which: Annotated[
        Public,
        typer.Argument(
            help="sensodat for all of SensoDat (2.6 GB), or sample for the competition's (14 MB)."
        ),
    ],
    folder: Annotated[
        Path | None, typer.Option(help="Where to save it. By default, .roadrank/downloads.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="The address of the file itself on a mirror, not of a page."
        ),
    ] = None,
) -> None:
    """Download a public data set.

    It resumes a broken download, and prints the path of the file.
    """
    from roadrank.results import download

    published = download.PUBLISHED[which]
    if url:
        published = replace(published, url=url)
    print(download.fetch(published, folder or home() / "downloads"))


def _named_campaigns(counts: dict[str, int]) -> dict[str, int]:
    return {campaign or "(none)": count for campaign, count in counts.items() if any(counts)}


def _store(results: "TestSet", out: Path | None, overwrite: bool, as_json: bool) -> None:
    from roadrank.results import store

    if out and out.suffix.lower() != ".parquet":
        raise UserError(f"--out writes a Parquet file, so {out} must end in .parquet")
    if out and out.exists() and not overwrite:
        _check_nothing_is_lost(out, results)
    if out:
        store.write(results, out)
    path = out or store.keep(results)

    failed = int(results.failed.sum())
    stored = counted(len(results), f"{results.origin} result")
    log.info("Stored %s, with %s", stored, counted(failed, "failure"))
    if as_json:
        print_json(
            {
                "path": path,
                "results": len(results),
                "failed": failed,
                "origin": results.origin,
                "data": results.fingerprint,
            }
        )
    else:
        print(path)


def _check_nothing_is_lost(out: Path, results: "TestSet") -> None:
    from roadrank.results import copies, store

    try:
        lost = copies.missing_from(store.read(out), results)
    except ValueError as error:
        raise UserError(
            f"{out} exists and cannot be read ({error}); --overwrite replaces it"
        ) from error
    if lost:
        raise UserError(
            f"{out} holds {counted(lost, 'result')} that would be lost; "
            "import it too to add to it, or give --overwrite"
        )
