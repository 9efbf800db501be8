"""Training checkpoints: everything that a resumed run needs, as tensors and builtins."""

import io
from pathlib import Path
from typing import Any

import torch

from ..errors import UserError
from ..files import atomic_write, check_format, format_header
from ..modeling.migrations import FORMAT_VERSION
from ..modeling.model_file import load_exactly
from ..modeling.weights import read_checkpoint
from ..tensor_file import fingerprint
from .trainer import Trainer

POINTER = "last_checkpoint"


class Checkpoints:
    """With `trained_only`, frozen parameters stay out, and come from `train.init_checkpoint`."""

    def __init__(
        self,
        trainer: Trainer,
        spec: dict[str, Any],
        folder: Path,
        max_to_keep: int,
        trained_only: bool,
    ) -> None:
        self.trainer, self.spec, self.folder = trainer, spec, folder
        self.max_to_keep, self.trained_only = max_to_keep, trained_only

    def _frozen(self) -> dict[str, torch.Tensor]:
        return {n: p for n, p in self.trainer.model.named_parameters() if not p.requires_grad}

    def save(self) -> None:
        trainer = self.trainer
        left_out = self._frozen() if self.trained_only else {}
        content = format_header("checkpoint", FORMAT_VERSION) | {
            "iteration": trainer.iter,
            "spec": self.spec,
            "model": {k: v for k, v in trainer.model.state_dict().items() if k not in left_out},
            "frozen_fingerprint": fingerprint(left_out) if left_out else None,
            "ema": trainer.average.state,
            "optimizer": trainer.optimizer.state_dict()["state"],
            "scaler": trainer.scaler.state_dict(),
            "skipped": trainer.skipped,
        }
        final = trainer.iter + 1 == trainer.max_iter
        name = "model_final.pth" if final else f"model_{trainer.iter:07}.pth"
        buffer = io.BytesIO()  # torch's own file writer hides a full disk behind a RuntimeError.
        torch.save(content, buffer)
        with atomic_write(self.folder / name) as partial:
            partial.write_bytes(buffer.getbuffer())
        with atomic_write(self.folder / POINTER) as partial:
            partial.write_text(name)
        older = sorted(path for path in self.folder.glob("model_[0-9]*.pth") if path.name != name)
        for path in older[: max(0, len(older) + 1 - self.max_to_keep)]:
            path.unlink()

    def resume(self, path: Path) -> int:
        """Restores the trainer, and gives the next iteration. Rates come from the config."""
        trainer, content = self.trainer, read_checkpoint(path)
        check_format(path, content, "checkpoint", FORMAT_VERSION)
        for key in ("classes", "detector_id"):
            if content["spec"].get(key) != self.spec.get(key):
                raise UserError(f"{path} was trained with other {key}: {content['spec'].get(key)}.")
        frozen = self._frozen() if content["frozen_fingerprint"] else {}
        if frozen and fingerprint(frozen) != content["frozen_fingerprint"]:
            raise UserError(f"{path} needs the train.init_checkpoint that its run started from.")
        load_exactly(trainer.model, frozen | content["model"], path)
        trainer.average.load(content["ema"])
        trainer.optimizer.load_state_dict(
            trainer.optimizer.state_dict() | {"state": content["optimizer"]}
        )
        if content["scaler"]:
            trainer.scaler.load_state_dict(content["scaler"])
        trainer.skipped = content["skipped"]
        return content["iteration"] + 1


def last_checkpoint(folder: Path) -> Path | None:
    pointer = folder / POINTER
    return folder / pointer.read_text().strip() if pointer.exists() else None
