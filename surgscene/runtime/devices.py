"""Choosing the device and the precision."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
import warnings

import torch

from ..errors import UserError
from ..ops.precision import cpu_has

_OTHER_BUILD = "Install a PyTorch that fits it (docs/install.md), or ask for the device cpu."


def choose_device(name: str = "auto", training: bool = False) -> torch.device:
    """Beside a GPU that cannot be used, "auto" refuses to train, and predicts with a warning."""
    try:
        device = torch.device("cuda" if name == "auto" else name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise UserError(f"surgscene cannot run on {name!r}: use auto, cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count() > 0:
        raise UserError(f"Device {name} was asked for, but PyTorch sees no such GPU.")
    if device.type == "cuda" and (cause := _why_unusable(device)):
        present = torch.cuda.device_count() or _has_nvidia_gpu()
        fault = f"This machine has an NVIDIA GPU, but {cause}. {_OTHER_BUILD}"
        if present and (training or name != "auto"):
            raise UserError(fault)
        if name != "auto":
            raise UserError(f"Device {name} was asked for, but PyTorch sees no such GPU.")
        if present:
            warnings.warn(f"Running on the CPU. {fault}", stacklevel=2)
        device = torch.device("cpu")
    if device.type == "cpu":
        _keep_freed_memory()
    return device


def _why_unusable(device: torch.device) -> str | None:
    if not torch.backends.cuda.is_built():
        return f"PyTorch {torch.__version__} was built without CUDA"
    try:
        # Starting CUDA fails on an old driver. It takes no memory of the GPU, as a trial sum would.
        major, minor = torch.cuda.get_device_capability(device)
    except RuntimeError as error:
        return f"PyTorch {torch.__version__} cannot start CUDA: {str(error).rstrip('.')}"
    architectures = " ".join(torch.cuda.get_arch_list())
    built = [int(n) for n in re.findall(r"(?:sm|compute)_(\d+)", architectures)]
    as_source = "compute" in architectures
    # Compiled code runs on later GPUs of its major version, and source on any later one.
    if built and not any(
        n <= 10 * major + minor and (as_source or n // 10 == major) for n in built
    ):
        return f"PyTorch {torch.__version__} has no code for its architecture, sm_{major}{minor}"
    return None


def _has_nvidia_gpu() -> bool:
    """Unless the user has hidden it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return False
    answer = subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout
    return answer.startswith(b"GPU") or b"mismatch" in answer  # A driver awaiting a restart.


def choose_precision(device: torch.device, mixed: bool = True) -> torch.dtype:
    """The 16-bit type that the device computes natively, else float32."""
    if mixed and device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    if mixed and device.type == "cpu" and cpu_has("avx512_bf16"):
        return torch.bfloat16
    return torch.float32


def place(model: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Moves a model, with its kernels in the channels-last layout that its maps have."""
    for module in model.to(device).modules():
        if isinstance(module, torch.nn.Conv2d) and module.groups == 1:
            module.weight.data = module.weight.data.to(memory_format=torch.channels_last)
    return model


def _keep_freed_memory() -> None:
    """glibc unmaps each large tensor when it is freed, and the next one pays in page faults."""
    if platform.libc_ver()[0] == "glibc":
        fast_bins, trim_threshold, mmap_threshold = 1, -1, -3  # <malloc.h>
        # Fast bins pin the slivers beside aligned blocks, which keeps those from being reused.
        for option, value in ((fast_bins, 0), (trim_threshold, 1 << 30), (mmap_threshold, 1 << 30)):
            ctypes.CDLL(None).mallopt(option, value)
