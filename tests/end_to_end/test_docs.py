import re
import shlex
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
        assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', '[ -]')}$", linked.read_text()), anchor
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        given = command.make_context("roadrank", words).params
        if overrides := given.get("overrides"):
            for job in multirun(overrides) if given.get("multirun") else [with_ranges_as_space(overrides)]:
                compose_config(job)


def test_the_walkthrough(cli, results):
    """Every command as it stands, but for the download, and with the server on a free port."""
    write_json("results.json", competition_tests(results.take(np.arange(1300))))
    with zipfile.ZipFile("sensodat.zip", "w") as archive:  # in place of the download
        archive.write("results.json")
    served = {"promote": "models:/roadrank/1", "rollback": "shipped"}
    with serve_command() as server:
        for words in commands(ROOT / "docs" / "walkthrough.md"):
            if words[0] != "serve" and "fetch" not in words:
                cli(*words)
            if expected := served.pop(words[0], None):
                wait_until(lambda expected=expected: Client(server.address).model() == expected)
    assert not served and Path("tool/models/roadrank-1.onnx").exists()


def test_the_python_example():
    exec(blocks(ROOT / "docs" / "ordering.md", "python")[0], names := {})
    assert names["ranking"].ids == ["bend", "straight"]


def test_the_ask_and_tell_example(results):
    write_json("suite.json", competition_tests(results.take(np.arange(60))))
    exec(blocks(ROOT / "docs" / "executing.md", "python")[0], {"drive": lambda points: points[0][0] > 100})
    assert len(roadrank.read("results:/roadrank")) == 50


def test_the_pyfunc_example():
    set_champion(register(altered()).number)
    (code,) = blocks(ROOT / "docs" / "promotion.md", "python")
    assert re.search(r"straight +0\.0", subprocess.check_output([sys.executable, "-c", code], text=True))


def test_the_plug_in_example(cli, results_file):
    for language in ("python", "yaml"):
        (text,) = blocks(ROOT / "docs" / "training.md", language)
        path = Path(text.splitlines()[0].removeprefix("# "))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    command = re.search(r"`roadrank (train model=peak.*?)`", (ROOT / "docs" / "training.md").read_text())[1]
    trained = cli(*command.split(), f"data.path={results_file}", "--json").json
    assert trained["test_auc"] > 0.6
    ranker = roadrank.load(trained["model"])
    assert ranker.model.card.network["_target_"] == "peak.Peak"
    assert len(set(ranker.rank(roadrank.read(results_file)).risk)) > 100
