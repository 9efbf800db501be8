"""The training step."""

import logging
import time
from collections import Counter
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from detectron2.engine import HookBase, TrainerBase
from detectron2.utils import comm
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

from ..errors import UserError, abridge
from ..io.signals import leave_signals_to_the_parent
from ..ops.precision import autocast
from ..ops.randomness import seeded
from ..runtime.devices import choose_precision
from .ema import Average

logger = logging.getLogger(__name__)

MAX_SKIPS_IN_A_ROW = 20  # Above the 16 halvings in which float16's loss scale may settle.


class Trainer(TrainerBase):
    """Mixed precision on any device, accumulation, clipping, EMA and the rate's schedule.

    `options` is the config's `train`; `schedule` maps the share of training done to a factor.
    """

    def __init__(
        self, model: Any, loader: Any, optimizer: Any, schedule: Any, options: Any
    ) -> None:
        super().__init__()
        self.model, self.loader, self.optimizer = model, loader, optimizer
        self.schedule, self.options = schedule, options
        self.base_rates = [group["lr"] for group in optimizer.param_groups]
        self.trained = [p for group in optimizer.param_groups for p in group["params"]]
        self.precision = choose_precision(model.device, options.amp.enabled)
        self.scaler = torch.amp.GradScaler(
            model.device.type, enabled=self.precision == torch.float16
        )
        self.runner: nn.Module = model
        if comm.get_world_size() > 1:
            # With no device_ids it leaves the batch where it is; the models move what they need.
            settings = dict(options.ddp)
            compresses = settings.pop("fp16_compression")
            self.runner = parallel = DistributedDataParallel(model, **settings)
            if compresses:
                parallel.register_comm_hook(None, fp16_compress_hook)
        self.average = Average(model, options.ema_decay)
        self.skipped = self.skipped_in_a_row = 0
        # Steps whose losses are still on the device: iteration, names, values and files.
        self.unread: list[tuple[int, list[str], Tensor, list[str]]] = []

    def before_train(self) -> None:
        super().before_train()
        self.model.train()
        self.batches: Any = (
            self.loader.batches(
                self.options.seed,
                self.start_iter * self.options.accumulate,
                leave_signals_to_the_parent,
            )
            if hasattr(self.loader, "batches")
            else iter(self.loader)
        )

    def after_train(self) -> None:
        if hasattr(self.loader, "batches") and hasattr(self, "batches"):
            self.batches.close()  # Ends the workers, which heed no signal.
        super().after_train()

    def run_step(self) -> None:
        started = time.perf_counter()
        batches = [next(self.batches) for _ in range(self.options.accumulate)]
        data_time = time.perf_counter() - started

        factor = self.schedule(self.iter / self.max_iter) if self.schedule else 1
        for group, rate in zip(self.optimizer.param_groups, self.base_rates, strict=True):
            group["lr"] = float(rate * factor)
        # Seeding each step keeps random state out of checkpoints.
        seeds = np.random.SeedSequence([self.options.seed, self.iter, comm.get_rank()])
        with seeded(int(seeds.generate_state(1)[0]), self.model.device):
            parts = [self._backward(batch, last=batch is batches[-1]) for batch in batches]
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.trained, self.options.clip_norm or torch.inf)

        values = torch.cat(
            [torch.stack([torch.stack(list(p.values())) for p in parts]).sum(0), norm[None]]
        )
        if comm.get_world_size() > 1:
            torch.distributed.all_reduce(values)
        self._step_if(values.isfinite().all())
        files = [item.get("file_name") for batch in batches for item in batch]
        self.unread.append((self.iter, list(parts[0]), values / comm.get_world_size(), files))
        if (self.iter + 1) % self.options.log_period == 0 or self.iter + 1 == self.max_iter:
            self._read_losses()
        self.scaler.update()
        self.optimizer.zero_grad()
        self.storage.put_scalar("data_time", data_time)
        self.storage.put_scalars(
            lr=max(self.base_rates) * factor, skipped_steps=self.skipped, smoothing_hint=False
        )

    def _backward(self, batch: Any, last: bool) -> dict[str, Tensor]:
        runner = self.runner
        waits = isinstance(runner, DistributedDataParallel) and not last
        with runner.no_sync() if waits else nullcontext():  # type: ignore[operator]
            with autocast(self.model.device, self.precision):
                losses = {k: v.float() / self.options.accumulate for k, v in runner(batch).items()}
            self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        return {name: loss.detach() for name, loss in losses.items()}

    def _step_if(self, finite: Tensor) -> None:
        """A fused optimiser takes the flag as a tensor, so the step need not wait for a GPU."""
        if self.scaler.is_enabled():  # The scaler does the same, by the gradients.
            self.scaler.step(self.optimizer)
        elif getattr(self.optimizer, "_step_supports_amp_scaling", False):
            self.optimizer.grad_scale, self.optimizer.found_inf = None, (~finite).float()
            self.optimizer.step()
        elif finite:
            self.optimizer.step()
        self.average.update(self.iter)

    def _read_losses(self) -> None:
        for iteration, names, values, files in self.unread:
            *losses, norm = values.tolist()
            if np.isfinite([*losses, norm]).all():
                self.skipped_in_a_row = 0
                self.storage.put_scalars(
                    total_loss=sum(losses), grad_norm=norm, **dict(zip(names, losses, strict=True))
                )
            else:
                self._skip(iteration, files)
        self.unread.clear()

    def _skip(self, iteration: int, files: list[str]) -> None:
        self.skipped += 1
        self.skipped_in_a_row += 1
        logger.warning("Skipped iteration %d, which was not finite: %s", iteration, abridge(files))
        if self.skipped_in_a_row >= MAX_SKIPS_IN_A_ROW:
            raise UserError(
                f"The loss or its gradient was not finite {MAX_SKIPS_IN_A_ROW} times in a row, "
                f"last on {abridge(files, 20)}. Resume with train.amp.enabled=false, or "
                "with --allow-changes and a lower optimizer.lr."
            )

    def named_hooks(self) -> dict[str, HookBase]:
        """By class. Detectron2's own `state_dict` forgets all but the first of each."""
        counts: Counter[str] = Counter()
        named = {}
        for hook in self._hooks:
            kind = type(hook).__qualname__
            named[f"{kind} {counts[kind]}"] = hook
            counts[kind] += 1
        return named

    def weights(self) -> dict[str, Tensor]:
        """What is evaluated and stored: the average, where there is one."""
        return self.model.state_dict() | self.average.state
