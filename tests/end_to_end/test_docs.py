import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import typer
from helpers import (
    ROOT,
    Client,
    altered,
    competition_tests,
    register,
    serve_command,
    set_champion,
    wait_until,
    write_json,
)

import roadrank
from roadrank.cli.app import app
from roadrank.config.composing import compose_config
from roadrank.config.overrides import multirun, with_ranges_as_space

PAGES = [ROOT / "README.md", ROOT / "models" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("roadrank ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_commands_parse(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or re.search(
            rf"(?im)^#+ {anchor.replace('-', ',?[ -]')}$", linked.read_text()
        ), anchor
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        given = command.make_context("roadrank", words).params
        if overrides := given.get("overrides"):
            for job in (
                multirun(overrides) if given.get("multirun") else [with_ranges_as_space(overrides)]
            ):
                compose_config(job)


@pytest.mark.slow
def test_the_guide_to_tuning_promoting_and_deploying(cli, results):
    """Every command as it stands, but for the download, and with the server on a free port."""
    write_json("results.json", competition_tests(results.take(np.arange(1300))))
    with zipfile.ZipFile("sensodat.zip", "w") as archive:  # in place of the download
        archive.write("results.json")
    served = {"promote": "models:/roadrank/1", "rollback": "shipped"}
    with serve_command() as server:
        for words in commands(ROOT / "docs" / "guide-deploy.md"):
            if words[0] != "serve" and "fetch" not in words:
                cli(*words)
            if expected := served.pop(words[0], None):
                wait_until(lambda expected=expected: Client(server.address).model() == expected)
    assert not served and Path("tool/models/roadrank-1.onnx").exists()


@pytest.mark.slow
def test_the_guide_to_a_nightly_suite(cli, monkeypatch):
    """With the real highway-env."""
    page = ROOT / "docs" / "guide-nightly.md"
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    )
    subprocess.run(blocks(page, "sh")[0].split(), check=True)
    ended = {}
    for words in commands(page):
        step = "night after the release" if "--junit" in words else words[0]
        ended[step] = cli(*words, code=int(words[0] in ("execute", "monitor")))

    record = roadrank.read("results:/highway")
    assert not record.simulated.any()
    assert np.isfinite(record.min_oob_distance_m).all()
    assert all(record.trajectory)
    after_the_release = record.failed[record.software == "v2"][:80]
    assert after_the_release.mean() > 0.5
    assert "a regression" in ended["night after the release"].out
    assert "The car left its lane" in Path("junit.xml").read_text()
    assert "The software changed" in ended["monitor"].out
    assert "Drift" in ended["monitor"].out
    assert "by models:/highway/1" in ended["prioritize"].err


@pytest.mark.slow
def test_the_guide_to_comparing_tools(cli):
    page = ROOT / "docs" / "guide-compare.md"
    Path("my_tool.py").write_text(blocks(page, "python")[0])
    for words in commands(page):
        out = cli(*words).out
        assert words[0] == "data" or ("A12" in out and "no valid order" not in out)
    named = re.findall(r"`((?:paper|curves)/\S+)`", page.read_text())
    assert len(named) == 5 and all(Path(name).stat().st_size for name in named)


def test_the_readme_shows_what_its_example_prints(cli):
    shutil.copytree(ROOT / "examples", "examples")
    command, *shown = blocks(ROOT / "README.md", "console")[0].splitlines()
    ended = cli(*command.split()[2:])
    assert (ended.err + ended.out).splitlines() == shown


def test_the_example_of_comparing_from_python(results):
    write_json("results.json", competition_tests(results.take(np.arange(200))))
    exec(blocks(ROOT / "docs" / "comparing.md", "python")[0], names := {})
    assert names["findings"].pairs[0].first == "shipped"


def test_the_python_example():
    exec(blocks(ROOT / "docs" / "ordering.md", "python")[0], names := {})
    assert names["ranking"].ids == ["bend", "straight"]


def test_the_ask_and_tell_example(results):
    write_json("suite.json", competition_tests(results.take(np.arange(60))))
    exec(
        blocks(ROOT / "docs" / "executing.md", "python")[0],
        {"drive": lambda points: points[0][0] > 100},
    )
    assert len(roadrank.read("results:/roadrank")) == 50


@pytest.mark.slow
def test_the_pyfunc_example():
    set_champion(register(altered()).number)
    (code,) = blocks(ROOT / "docs" / "registry.md", "python")
    assert re.search(
        r"straight +0\.0", subprocess.check_output([sys.executable, "-c", code], text=True)
    )


@pytest.mark.slow
def test_the_plug_in_example(cli, results_file):
    for language in ("python", "yaml"):
        (text,) = blocks(ROOT / "docs" / "training.md", language)
        path = Path(text.splitlines()[0].removeprefix("# "))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    command = re.search(
        r"`roadrank (train model=peak.*?)`", (ROOT / "docs" / "training.md").read_text()
    )[1]
    trained = cli(*command.split(), f"data.path={results_file}", "--json").json
    assert trained["test_auc"] > 0.6
    ranker = roadrank.load(trained["model"])
    assert ranker.model.card.network["_target_"] == "peak.Peak"
    assert len(set(ranker.rank(roadrank.read(results_file)).risk)) > 100
