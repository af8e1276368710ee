"""Choose the device and precision, and set the process up for large tensors."""

import ctypes
import platform
from dataclasses import dataclass
from functools import cache

import torch

from registry import FusionError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)


def choose_hardware(accelerator: str = "auto", precision: str | int = "auto") -> Hardware:
    """A GPU if there is one, and bfloat16 only where the hardware has instructions for it."""
    if accelerator == "cuda" and not torch.cuda.is_available():
        raise FusionError("PyTorch sees no GPU here. Set train.accelerator=auto to use the CPU.")
    keep_freed_memory()
    if accelerator != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", torch.cuda.current_device())
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        device = torch.device("cpu")
        native = torch.cpu._is_avx512_bf16_supported()
    return Hardware(device, native if precision == "auto" else precision == "bf16")


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**28)
