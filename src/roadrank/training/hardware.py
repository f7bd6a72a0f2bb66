"""Choosing the device, precision and threads."""

import os

import torch

from roadrank.config.schema import TrainerConfig
from roadrank.errors import UserError

_LARGE_WEIGHTS = 50_000  # below this, a step is mostly overhead, which neither threads nor bfloat16 shorten

core_share: int | None = None  # set in a sweep's workers, which divide a machine among them


def cores() -> int:
    return core_share or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def gpus(settings: TrainerConfig) -> int:
    count = 0 if settings.accelerator == "cpu" else torch.cuda.device_count()
    if settings.accelerator in ("cuda", "gpu") and not count:
        raise UserError(f"trainer.accelerator is {settings.accelerator}, but torch sees no GPU")
    return count


def device(settings: TrainerConfig) -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if gpus(settings) else torch.device("cpu")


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
