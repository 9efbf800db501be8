"""Training checkpoints: everything that a resumed run needs, as tensors and builtins."""

import io
from pathlib import Path
from typing import Any

import torch

from ..errors import UserError
from ..io.checkpoint_file import POINTER, loads_safely
from ..io.files import atomic_write, format_header
from ..io.migrations import FORMAT_VERSION
from ..io.tensor_file import fingerprint
from ..modeling.model_file import load_exactly
from .trainer import Trainer


class Checkpoints:
    """With `trained_only`, frozen parameters stay out, and come from `train.init_checkpoint`.

    `notes` go into each checkpoint: the model's `spec`, the run's `settings` and `trained_on`.
    """

    def __init__(
        self,
        trainer: Trainer,
        notes: dict[str, Any],
        folder: Path,
        max_to_keep: int,
        trained_only: bool,
    ) -> None:
        self.trainer, self.notes, self.folder = trainer, notes, folder
        self.max_to_keep, self.trained_only = max_to_keep, trained_only
        names = {id(parameter): name for name, parameter in trainer.model.named_parameters()}
        # The optimiser numbers its parameters, in an order that follows their rates.
        self.trained_names = [names[id(parameter)] for parameter in trainer.trained]

    def _frozen(self) -> dict[str, torch.Tensor]:
        return {n: p for n, p in self.trainer.model.named_parameters() if not p.requires_grad}

    def save(self) -> None:
        trainer = self.trainer
        left_out = self._frozen() if self.trained_only else {}
        numbered = trainer.optimizer.state_dict()["state"]
        content = format_header("checkpoint", FORMAT_VERSION) | self.notes
        states = {name: hook.state_dict() for name, hook in trainer.named_hooks().items()}
        unfit = [name for name, state in states.items() if state and not loads_safely(state)]
        content |= {
            "iteration": trainer.iter,
            "hooks": {name: state for name, state in states.items() if state and name not in unfit},
            "model": {k: v for k, v in trainer.model.state_dict().items() if k not in left_out},
            "frozen_fingerprint": fingerprint(left_out) if left_out else None,
            "ema": trainer.average.state,
            "optimizer": {self.trained_names[index]: state for index, state in numbered.items()},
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
        if unfit:
            raise UserError(
                f"{name} was saved without the state of {unfit[0].split()[0]}, which must hold "
                "only tensors, arrays, numbers, text, lists and dicts."
            )

    def restore(self, content: dict[str, Any], path: Path) -> int:
        """Restores the trainer, and gives the next iteration. Rates come from the config."""
        trainer, named = self.trainer, content["optimizer"]
        frozen = self._frozen() if content["frozen_fingerprint"] else {}
        if frozen and fingerprint(frozen) != content["frozen_fingerprint"]:
            raise UserError(f"{path} needs the train.init_checkpoint that its run started from.")
        load_exactly(trainer.model, frozen | content["model"], path)
        trainer.average.load(content["ema"])
        numbered = {i: named[name] for i, name in enumerate(self.trained_names) if name in named}
        trainer.optimizer.load_state_dict(trainer.optimizer.state_dict() | {"state": numbered})
        if content["scaler"]:
            trainer.scaler.load_state_dict(content["scaler"])
        trainer.skipped = content["skipped"]
        for name, hook in trainer.named_hooks().items():
            if name in content.get("hooks", {}):
                hook.load_state_dict(content["hooks"][name])
        return content["iteration"] + 1
