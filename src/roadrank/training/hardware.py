"""Choosing the device, the precision and the number of threads."""

import logging
import shutil
from functools import cache

import torch

from roadrank.config.schema import TrainerConfig
from roadrank.errors import UserError
from roadrank.system import processes

log = logging.getLogger(__name__)

# In a smaller network a step is mostly overhead, which neither threads nor bfloat16 shorten. The
# limit was set by judgement, between our network and the published ones.
_LARGE_NETWORK_WEIGHTS = 50_000

# Set in a sweep's workers, which divide a machine's cores among them.
core_share: int | None = None


def cores() -> int:
    return core_share or processes.cores()


def gpus(settings: TrainerConfig) -> int:
    """How many GPUs training can use."""
    if settings.accelerator == "cpu":
        return 0
    if torch.cuda.is_available():
        return torch.cuda.device_count()
    if settings.accelerator != "auto":
        reason = _why_no_gpu() or "torch sees no GPU"
        raise UserError(f"trainer.accelerator is {settings.accelerator}, but {reason}")
    _say_why_no_gpu()
    return 0


def _why_no_gpu() -> str | None:
    """None if the machine shows no sign of having one."""
    if torch.cuda.device_count():  # torch counts them without starting CUDA
        return f"the GPU's driver cannot run this torch, which needs CUDA {torch.version.cuda}"
    if torch.version.cuda is None and shutil.which("nvidia-smi"):
        return "this build of torch has no CUDA, though an NVIDIA driver is installed"
    return None


@cache
def _say_why_no_gpu() -> None:
    """Once, and not again in each of a sweep's workers."""
    reason = _why_no_gpu()
    if reason and core_share is None:
        log.warning("Training on the CPU, because %s", reason)


def device(settings: TrainerConfig) -> torch.device:
    if gpus(settings):
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def precision(settings: TrainerConfig, network: torch.nn.Module) -> str | int:
    if settings.precision != "auto":
        return settings.precision
    if gpus(settings):
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    return "bf16-mixed" if has_bfloat16 and is_large(network) else "32-true"


def threads(settings: TrainerConfig, network: torch.nn.Module) -> int:
    if settings.threads:
        return settings.threads
    return cores() if is_large(network) else 1


def is_large(network: torch.nn.Module) -> bool:
    return sum(weight.numel() for weight in network.parameters()) >= _LARGE_NETWORK_WEIGHTS
