"""Opening a sweep's Optuna study: its storage, sampler and pruner, and its lock."""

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
from roadrank.system.places import atomic_write, home

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
warnings.filterwarnings("ignore", module=r"optuna\.importance")
# An interrupted trial that runs again reports its first epochs a second time.
warnings.filterwarnings("ignore", "The reported value is ignored")

# These three are set by judgement, and not measured. Optuna's defaults are 10 random trials before
# TPE takes over, and 5 trials before pruning. With those, the 6 trials of `roadrank run` would
# never reach TPE, and only the last could be pruned.
_RANDOM_TRIALS = 5
_TRIALS_BEFORE_PRUNING = 4
_FIRST_EPOCH_TO_PRUNE = 3  # of the default 12, the first two warm up the learning rate

# Any large prime would do. It keeps the seed of a resumed study apart from those of its neighbours.
_SEED_STEP_PER_TRIAL = 7919
# By judgement. SQLite has one writer at a time, and Python waits only 5 s for it by default.
_SQLITE_TIMEOUT_S = 60
# By judgement: long enough for the system to release the lock of a command that was just killed.
_LOCK_TIMEOUT_S = 2

_STORAGE_ERRORS = (
    sqlalchemy.exc.SQLAlchemyError,
    optuna.exceptions.StorageInternalError,
    ImportError,  # of the database's library
)


def folder(name: str) -> Path:
    return home() / "studies" / name


def storage_url(name: str, storage: str | None) -> str:
    """The SQLAlchemy URL for the setting `sweep.storage`."""
    if storage is None:
        return sqlite_url(folder(name) / "study.db")
    return re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", storage)


@contextmanager
def open_study(
    name: str, storage: str | None, inference_time: bool, seed: int
) -> Iterator[optuna.Study]:
    """Creates or loads the study, and locks it against other commands.

    So a trial that is RUNNING when the study opens was left behind by a command that died.
    """
    url = storage_url(name, storage)
    directions = [StudyDirection.MAXIMIZE]  # the score
    if inference_time:
        directions.append(StudyDirection.MINIMIZE)
    folder(name).mkdir(parents=True, exist_ok=True)
    try:
        with _locked(name, url):
            if storage is None:
                _create_database(folder(name) / "study.db")
            study = optuna.create_study(
                storage=_storage(url), study_name=name, directions=directions, load_if_exists=True
            )
            study.sampler = _sampler(seed, len(study.trials))
            yield study
    except Timeout as error:
        raise UserError(f"the study {name} is being run by another command") from error
    except _STORAGE_ERRORS as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise UserError(without_passwords(f"the study storage at {url} failed: {cause}")) from error


def load_for_worker(name: str, url: str, cross_validates: bool) -> optuna.Study:
    """The study with its pruner. A worker only reports its epochs or folds, so it takes no lock."""
    pruner = optuna.pruners.MedianPruner(
        n_startup_trials=_TRIALS_BEFORE_PRUNING,
        n_warmup_steps=0 if cross_validates else _FIRST_EPOCH_TO_PRUNE,
    )
    return optuna.load_study(study_name=name, storage=_storage(url), pruner=pruner)


def running_trial(study: optuna.Study, url: str, number: int) -> optuna.Trial:
    """A trial that another process asked the study for."""
    storage = _storage(url)
    study_id = storage.get_study_id_from_name(study.study_name)
    trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, number)
    return optuna.Trial(study, trial_id)


@lru_cache
def _storage(url: str) -> optuna.storages.RDBStorage:
    if url.startswith("sqlite"):
        return optuna.storages.RDBStorage(url, {"connect_args": {"timeout": _SQLITE_TIMEOUT_S}})
    return optuna.storages.RDBStorage(url)


def _sampler(seed: int, trials_so_far: int) -> optuna.samplers.BaseSampler:
    # With its first seed again, a resumed study would repeat its random trials.
    resumed_seed = (seed + _SEED_STEP_PER_TRIAL * trials_so_far) % 2**31
    # The constant liar keeps trials that run at the same time from trying the same parameters.
    # Without `group`, only parameters that all trials have are modelled together, and the untuned
    # trial has none.
    return optuna.samplers.TPESampler(
        seed=resumed_seed,
        n_startup_trials=_RANDOM_TRIALS,
        constant_liar=True,
        multivariate=True,
        group=True,
    )


@contextmanager
def _locked(name: str, url: str) -> Iterator[None]:
    """Takes a file lock, and on PostgreSQL a lock that other machines see too.

    Both end with the process that holds them, however it dies.
    """
    with FileLock(folder(name) / "study.lock", timeout=_LOCK_TIMEOUT_S):
        if not url.startswith("postgresql"):
            yield
            return
        engine = sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT"
        )
        try_lock = sqlalchemy.text("SELECT pg_try_advisory_lock(hashtext(:name))")
        with engine.connect() as connection:
            if not connection.scalar(try_lock, {"name": name}):
                raise Timeout(name)
            yield


def _create_database(path: Path) -> None:
    """Creates Optuna's tables elsewhere first, so that a kill cannot leave only some of them."""
    if path.exists():
        return
    with tempfile.TemporaryDirectory() as scratch, atomic_write(path) as draft:
        empty_database = Path(scratch, "study.db")
        optuna.storages.RDBStorage(sqlite_url(empty_database)).engine.dispose()
        draft.write_bytes(empty_database.read_bytes())
