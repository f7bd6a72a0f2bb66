"""Opening a sweep's Optuna study: its storage, its sampler, and a lock for one command at a time."""

import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import optuna
import sqlalchemy
from filelock import FileLock, Timeout
from optuna.study import StudyDirection

from roadrank.errors import UserError
from roadrank.registry.location import sqlite_url, without_passwords
from roadrank.system.places import home, replacing

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
warnings.filterwarnings("ignore", module=r"optuna\.importance")
warnings.filterwarnings(
    "ignore", "The reported value is ignored"
)  # a trial that runs again repeats its epochs


def folder(name: str) -> Path:
    return home() / "studies" / name


def storage_url(name: str, storage: str | None) -> str:
    if storage is None:
        return sqlite_url(folder(name) / "study.db")
    return re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", storage)


@lru_cache
def storage_at(url: str) -> optuna.storages.RDBStorage:
    return optuna.storages.RDBStorage(
        url, {"connect_args": {"timeout": 60}} if url.startswith("sqlite") else None
    )


def trial_of(study: optuna.Study, url: str, number: int) -> optuna.Trial:
    """A trial that another process asked for."""
    storage = storage_at(url)
    study_id = storage.get_study_id_from_name(study.study_name)
    return optuna.Trial(study, storage.get_trial_id_from_study_id_trial_number(study_id, number))


def pruner() -> optuna.pruners.BasePruner:
    return optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=3)


@contextmanager
def opened(name: str, storage: str | None, objectives: int, seed: int) -> Iterator[optuna.Study]:
    """While this holds, a trial that is RUNNING and not with one of our workers was left by a command that died."""
    url = storage_url(name, storage)
    folder(name).mkdir(parents=True, exist_ok=True)
    try:
        with _locked(name, url):
            if storage is None:
                _create_whole(folder(name) / "study.db")
            directions = [StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE][:objectives]
            study = optuna.create_study(
                storage=storage_at(url), study_name=name, directions=directions, load_if_exists=True
            )
            # With the first seed again, a resumed study would repeat its start-up trials.
            trial_seed = (seed + 7919 * len(study.trials)) % 2**31
            study.sampler = optuna.samplers.TPESampler(
                seed=trial_seed, n_startup_trials=5, constant_liar=True
            )
            yield study
    except Timeout as error:
        raise UserError(f"the study {name} is being run by another command") from error
    except (
        sqlalchemy.exc.SQLAlchemyError,
        optuna.exceptions.StorageInternalError,
        ImportError,
    ) as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise UserError(without_passwords(f"the study storage at {url} failed: {cause}")) from error


@contextmanager
def _locked(name: str, url: str) -> Iterator[None]:
    """Both locks end with the process that holds them, however it dies."""
    with FileLock(folder(name) / "study.lock", timeout=2):
        if not url.startswith("postgresql"):
            yield
            return
        with sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT"
        ).connect() as link:
            if not link.scalar(
                sqlalchemy.text("SELECT pg_try_advisory_lock(hashtext(:name))"), {"name": name}
            ):
                raise Timeout(name)
            yield


def _create_whole(database: Path) -> None:
    if not database.exists():
        with tempfile.TemporaryDirectory() as scratch, replacing(database) as draft:
            optuna.storages.RDBStorage(sqlite_url(Path(scratch, "study.db"))).engine.dispose()
            draft.write_bytes(Path(scratch, "study.db").read_bytes())
