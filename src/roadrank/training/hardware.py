"""Choosing the device, precision and threads."""

import logging
import shutil
from functools import cache

import torch

from roadrank.config.schema import TrainerConfig
from roadrank.errors import require
from roadrank.system import processes

log = logging.getLogger(__name__)

_LARGE_WEIGHTS = (
    50_000  # below this, a step is mostly overhead, which neither threads nor bfloat16 shorten
)

core_share: int | None = None  # set in a sweep's workers, which divide a machine among them


def cores() -> int:
    return core_share or processes.cores()


def gpus(settings: TrainerConfig) -> int:
    if settings.accelerator == "cpu":
        return 0
    if not torch.cuda.is_available():
        require(
            settings.accelerator == "auto",
            f"trainer.accelerator is {settings.accelerator}, but {_why_no_gpu() or 'torch sees no GPU'}",
        )
        _say_why_no_gpu()
        return 0
    return torch.cuda.device_count()


def _why_no_gpu() -> str | None:
    if torch.cuda.device_count():  # torch counts them without starting CUDA
        return f"the GPU's driver cannot run this torch, which needs CUDA {torch.version.cuda}"
    if torch.version.cuda is None and shutil.which("nvidia-smi"):
        return "this build of torch has no CUDA, though an NVIDIA driver is installed"
    return None


@cache
def _say_why_no_gpu() -> None:
    if (reason := _why_no_gpu()) and core_share is None:
        log.warning("Training on the CPU, because %s", reason)


def device(settings: TrainerConfig) -> torch.device:
    return (
        torch.device("cuda", torch.cuda.current_device()) if gpus(settings) else torch.device("cpu")
    )


def precision(settings: TrainerConfig, network: torch.nn.Module) -> str | int:
    if settings.precision != "auto":
        return settings.precision
    if gpus(settings):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bf16-mixed" if native and is_large(network) else "32-true"


def threads(settings: TrainerConfig, network: torch.nn.Module) -> int:
    return settings.threads or (cores() if is_large(network) else 1)


def is_large(network: torch.nn.Module) -> bool:
    return sum(weight.numel() for weight in network.parameters()) >= _LARGE_WEIGHTS
