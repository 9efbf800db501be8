"""Safetensors files with a JSON header: the container of models and proposals."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..errors import UserError
from .files import PathLike, atomic_write, check_format, format_header, reading


def write_tensors(
    path: PathLike, kind: str, version: int, header: dict[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    header = format_header(kind, version) | header
    # Cloned, because safetensors refuses strided views and tensors that share memory.
    dense = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    with atomic_write(path) as partial:
        partial.write_bytes(save(dense, {"surgscene": json.dumps(header)}))


def read_header(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    with reading(path, f"a {kind} file"):
        header = json.loads((_open(path).metadata() or {}).get("surgscene", "{}"))
        check_format(path, header, kind, version)
    return header


def read_tensors(path: PathLike) -> dict[str, Tensor]:
    with reading(path, "safetensors"):
        file = _open(path)
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def fingerprint(tensors: Mapping[str, Tensor]) -> str:
    """Identifies a set of weights, whatever file or device holds them."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].detach().float().cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]


def _open(path: PathLike) -> Any:
    try:
        return safe_open(path, framework="pt")
    except SafetensorError as error:
        raise UserError(f"{path} is damaged, or is not a safetensors file: {error}") from error
