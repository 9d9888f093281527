"""The one place that picks a device."""

import ctypes
import re
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING

from crowsight.core.errors import CrowsightError

if TYPE_CHECKING:
    import torch


def select_device(name: str = "auto") -> "torch.device":
    """The device of this name; `auto` is a CUDA device where there is one, else the CPU."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,2})?", name):
        raise CrowsightError(f"Unknown device {name!r}. Choose one of: auto, cpu, cuda, cuda:N, mps.")
    require_torch(f"--device {name}")
    import torch

    device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise CrowsightError(
            f"--device is {name}, but PyTorch finds {torch.cuda.device_count()} CUDA devices. Try --device cpu."
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise CrowsightError("--device is mps, but PyTorch finds no Apple GPU. Try --device cpu.")
    return device


def is_cpu(name: str) -> bool:
    """Whether `select_device` would pick the CPU. Without an NVIDIA driver, this spares the import of torch."""
    if name == "cpu" or (name == "auto" and not (_has_nvidia_driver() and find_spec("torch"))):
        return True
    return select_device(name).type == "cpu"


def require_torch(purpose: str) -> None:
    if not find_spec("torch"):
        raise CrowsightError(f"{purpose} needs PyTorch, which is not installed. Run: pip install torch timm accelerate")


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
