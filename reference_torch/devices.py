"""Where the reference runs: CUDA, then MPS, then the CPU."""

import os

import torch


def available_devices() -> list[torch.device]:
    """Every device present, best first."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    return [torch.device(name) for name, found in present.items() if found]


def default_device() -> torch.device:
    """The device that `REFERENCE_TORCH_DEVICE` names, or else the best one present."""
    return torch.device(os.environ.get("REFERENCE_TORCH_DEVICE") or available_devices()[0])


def supports(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether `device` computes in `dtype`: MPS has no float64."""
    return not (device.type == "mps" and dtype == torch.float64)
