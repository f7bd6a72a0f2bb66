"""Lightning's Trainer for a recipe: our defaults, overridden by the user's `trainer` keys."""

import inspect
import logging
import os
from typing import Any

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.loggers import Logger

from roadrank.config.composing import Values, instantiated
from roadrank.config.schema import ROADRANK_TRAINER_KEYS
from roadrank.errors import UserError, require
from roadrank.networks.base import Network
from roadrank.training import hardware
from roadrank.training.callbacks import includes
from roadrank.training.recipe import Recipe

# The customary limit. It was not tuned.
_MAX_GRADIENT_NORM = 1.0

# Lightning announces its hardware at every fit. Only a profiler's report is wanted.
logging.getLogger("lightning").setLevel(logging.WARNING)
logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
logging.getLogger("lightning.fabric").setLevel(logging.WARNING)
logging.getLogger("lightning.pytorch.profilers").setLevel(logging.INFO)
# cuBLAS needs this setting to give repeatable results.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
# In its deterministic mode, torch would also fill each new tensor before it is written. That is one
# more launch for each on a GPU, and matters only to code that reads memory which it never wrote.
torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def trainer_for(
    recipe: Recipe, network: Network, callbacks: list[lightning.Callback], logger: Logger | None
) -> lightning.Trainer:
    device = hardware.device(recipe.trainer)
    on_gpu = device.type == "cuda"
    defaults: dict[str, Any] = {
        "accelerator": device.type,
        "devices": [device.index] if on_gpu else 1,
        "precision": hardware.precision(recipe.trainer, network),
        "max_epochs": recipe.trainer.max_epochs,
        "gradient_clip_val": _MAX_GRADIENT_NORM,
        "deterministic": "warn" if on_gpu else None,
        "callbacks": callbacks,
        "plugins": [LightningEnvironment()],  # one process, also inside a SLURM job
        "logger": logger or False,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": includes(callbacks, ModelCheckpoint),
        "enable_progress_bar": includes(callbacks, ProgressBar),
        "enable_model_summary": False,
    }
    arguments = defaults | _users_arguments(recipe.config.trainer)
    if not arguments["enable_checkpointing"]:
        arguments["callbacks"] = [
            callback for callback in callbacks if not isinstance(callback, ModelCheckpoint)
        ]
    try:
        trainer = lightning.Trainer(**arguments)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"trainer: {' '.join(str(error).split())}") from error
    require(
        trainer.world_size == 1,
        "trainer.devices: a model trains on one device; `roadrank sweep` runs a trial on each GPU",
    )
    return trainer


def _users_arguments(group: Values) -> Values:
    """The keys of the `trainer` group that are Lightning's, not ours."""
    given = {key: value for key, value in group.items() if key not in ROADRANK_TRAINER_KEYS}
    accepted = inspect.signature(lightning.Trainer).parameters
    for key in given:
        require(key in accepted, f"Lightning's Trainer has no argument {key!r}")
    return dict(instantiated(given, "trainer"))
