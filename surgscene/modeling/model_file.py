"""The model file: weights, and a header that is enough to build the model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from .. import __version__
from ..errors import UserError, abridge
from ..files import PathLike
from ..tensor_file import read_header, read_tensors, write_tensors
from .migrations import FORMAT_VERSION, migrated
from .parts import build

FILE_NAME = "model.safetensors"
SHIPPED = Path(__file__).parents[1] / "weights" / "tafe_rt.safetensors"


def find_model(path: PathLike | None) -> Path:
    """The file itself, the one in a run folder, or for None the shipped model."""
    if path is None:
        return SHIPPED
    return Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)


def save_model(
    path: PathLike, spec: dict[str, Any], state: Mapping[str, Tensor], **notes: Any
) -> None:
    header = {"surgscene_version": __version__, "model": spec, **notes}
    write_tensors(path, "model", FORMAT_VERSION, header, state)


def model_header(path: PathLike) -> dict[str, Any]:
    header = read_header(find_model(path), "model", FORMAT_VERSION)
    described = header.get("model")
    if not isinstance(described, dict) or not {"part", "classes", "input_size"} <= described.keys():
        raise UserError(f"{path} is damaged: its header does not describe a model.")
    return header | {"model": migrated(described, int(header["format_version"]))}


def load_model(path: PathLike) -> Any:
    """The meta-architecture, on the CPU, in evaluation mode."""
    model = build(model_header(path)["model"])
    load_exactly(model, read_tensors(find_model(path)), path)
    return model.eval()


def load_network(path: PathLike, part: str = "") -> Any:
    """The plain PyTorch network of the model, or of its "detector". This needs no Detectron2."""
    spec = model_header(path)["model"]
    network = build((spec[part] if part else spec)["network"])
    load_exactly(
        network, under(f"{part}.network.".lstrip("."), read_tensors(find_model(path))), path
    )
    return network.eval()


def under(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}


def load_exactly(model: nn.Module, state: Mapping[str, Tensor], source: PathLike) -> None:
    """Loads weights only if every one of them is there, is used and fits."""
    own = model.state_dict()
    faults = {
        "missing": [key for key in own if key not in state],
        "unexpected": [key for key in state if key not in own],
        "of another shape": [
            f"{key} {list(state[key].shape)} for {list(tensor.shape)}"
            for key, tensor in own.items()
            if key in state and state[key].shape != tensor.shape
        ],
    }
    if any(faults.values()):
        found = "; ".join(f"{kind}: {abridge(keys, 3)}" for kind, keys in faults.items() if keys)
        raise UserError(f"The weights in {source} do not fit the model. Weights {found}.")
    model.load_state_dict(state)
