"""The model file: weights, and a header that is enough to build the model."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from .. import __version__
from ..errors import UserError, abridge
from ..io.checkpoint_file import as_own_checkpoint, last_checkpoint, read_checkpoint
from ..io.files import PathLike, reading
from ..io.migrations import FORMAT_VERSION, migrated
from ..io.tensor_file import fingerprint, read_header, read_tensors, write_tensors
from ..ops.randomness import seeded
from .parts import Spec, build, resolved, without_loss

logger = logging.getLogger(__name__)

FILE_NAME = "model.safetensors"
SHIPPED_NAME = "surgscene://tafe_rt"
SHIPPED = Path(__file__).parents[1] / "weights" / "tafe_rt.safetensors"
_SHIPPED_NOTES = {"trained_on": {"datasets": ["endoscapes_seg_train"]}}  # Its header has none.
_CHECKPOINT_SUFFIXES = (".pth", ".pt", ".pkl")

Header = dict[str, Any]


def find_model(source: PathLike | None) -> Path:
    """The file that a user means: by its path, by its run folder, or for None the shipped one."""
    if source is None or source == SHIPPED_NAME:
        return SHIPPED
    if str(source).startswith("surgscene:"):
        raise UserError(f"There is no model {source}. The shipped one is {SHIPPED_NAME}.")
    path = Path(source)
    if not path.is_dir():
        return path
    if not (path / FILE_NAME).exists() and (checkpoint := last_checkpoint(path)):
        logger.warning("%s has no %s yet, so %s is used.", path, FILE_NAME, checkpoint.name)
        return checkpoint
    return path / FILE_NAME


def save_model(
    path: PathLike, spec: dict[str, Any], state: Mapping[str, Tensor], **notes: Any
) -> None:
    header = {"surgscene_version": __version__, "model": without_loss(resolved(spec)), **notes}
    write_tensors(path, "model", FORMAT_VERSION, header, _without_loss(state))


def _without_loss(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key: tensor for key, tensor in state.items() if not key.startswith("criterion.")}


def restored(spec: Spec, state: Mapping[str, Tensor], source: PathLike) -> Any:
    """The part that `spec` describes, with these weights, on the CPU and in evaluation mode."""
    with seeded(0):  # Its first weights are drawn at random.
        part = build(without_loss(spec))
    load_exactly(part, _without_loss(state), source)
    return part.eval()


def model_header(source: PathLike | None) -> Header:
    path = find_model(source)
    if path.suffix in _CHECKPOINT_SUFFIXES:
        return read_model(path)[0]
    header = read_header(path, "model", FORMAT_VERSION)
    described = header.get("model")
    if not isinstance(described, dict) or not {"part", "classes", "input_size"} <= described.keys():
        raise UserError(f"{path} is damaged: its header does not describe a model.")
    notes = _SHIPPED_NOTES if path == SHIPPED else {}
    return notes | header | {"model": migrated(described, int(header["format_version"]))}


def read_model(source: PathLike | None) -> tuple[Header, dict[str, Tensor]]:
    """The header and weights of a model file, or the same of a training checkpoint."""
    path = find_model(source)
    if path.suffix in _CHECKPOINT_SUFFIXES:
        return model_in_checkpoint(read_checkpoint(path), path)
    return model_header(path), read_tensors(path)


def model_in_checkpoint(content: dict[str, Any], path: Path) -> tuple[Header, dict[str, Tensor]]:
    """With a weight average, that is the model, as it is in validation."""
    content = as_own_checkpoint(content, path)
    with reading(path, "a checkpoint"):
        state = content["model"] | content["ema"]
        header = {"model": content["spec"], "iteration": content["iteration"] + 1}
        if content["frozen_fingerprint"]:
            state |= _frozen_weights(path, state, content["frozen_fingerprint"])
    return header | {"trained_on": content.get("trained_on", {})}, state


def _frozen_weights(path: Path, trained: Mapping[str, Tensor], expected: str) -> dict[str, Tensor]:
    beside = path.with_name(FILE_NAME)
    whole = read_tensors(beside) if beside.exists() else {}
    frozen = {key: tensor for key, tensor in whole.items() if key not in trained}
    if fingerprint(frozen) != expected:
        raise UserError(
            f"{path} holds only the weights that trained, and needs its run's {FILE_NAME} beside "
            "it for the frozen ones. If the run has written none yet, go on with --resume."
        )
    return frozen


def load_model(source: PathLike | None) -> Any:
    """The meta-architecture, on the CPU, in evaluation mode."""
    path = find_model(source)
    header, state = read_model(path)
    return restored(header["model"], state, path)


def load_network(source: PathLike | None, part: str = "") -> Any:
    """The plain PyTorch network of the model, or of its "detector". This needs no Detectron2."""
    path = find_model(source)
    header, state = read_model(path)
    spec = header["model"][part] if part else header["model"]
    return restored(spec["network"], under(f"{part}.network.".lstrip("."), state), path)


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
