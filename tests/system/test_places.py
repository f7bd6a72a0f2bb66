"""Finding a project's `.roadrank` and plug-ins from a subfolder."""

import sys
from pathlib import Path

import pytest

from roadrank.system import plugins
from roadrank.system.places import home


@pytest.fixture
def inner(tmp_path, monkeypatch):
    """The working folder, two levels below a project's."""
    (tmp_path / "proj/.roadrank").mkdir(parents=True)
    (tmp_path / "proj/data/night").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "proj/data/night")
    return Path.cwd()


def test_a_subfolder_uses_the_projects_home_and_plugins(inner):
    assert home() == inner.parents[1] / ".roadrank"
    assert plugins.folder() == inner.parents[1] / "plugins"


def test_the_nearest_wins(inner):
    (inner.parent / ".roadrank").mkdir()
    (inner / "plugins").mkdir()
    assert home() == inner.parent / ".roadrank"
    assert plugins.folder() == inner / "plugins"


def test_the_variable_wins(inner, monkeypatch):
    monkeypatch.setenv("ROADRANK_HOME", "elsewhere")
    assert home() == inner / "elsewhere"


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch])
def test_the_search_reaches_a_git_root_and_ends_there(inner, make):
    make(inner.parents[1] / ".git")
    assert home() == inner.parents[1] / ".roadrank"
    make(inner.parent / ".git")
    assert home() == inner / ".roadrank"


def test_the_users_home_folder_counts_only_as_the_working_folder(inner, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(inner.parents[1]))
    assert home() == inner / ".roadrank"
    monkeypatch.chdir(inner.parents[1])
    assert home() == inner.parents[1] / ".roadrank"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no sticky bit")
def test_a_folder_that_all_users_share_is_not_searched(inner):
    inner.parents[1].chmod(0o1777)
    assert home() == inner / ".roadrank"


def test_init_gives_a_project_inside_another_its_own(inner, cli, monkeypatch):
    cli("init", "child")
    monkeypatch.chdir("child/data")
    assert home() == inner / "child/.roadrank"
