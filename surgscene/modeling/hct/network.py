"""HCT, as in figure 2 of the paper: a trunk, a last block with HRAM, and a head per task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...structures.tasks import ACTION, BOX_TASKS, FRAME_TASKS, INSTRUMENT, WORKFLOW, among
from ..layers import MLP, sine_code
from .adapters import spatial_adapter
from .frame_trunk import FrameTrunk
from .hram import TaskStream
from .mvit import MViT
from .pooling_attention import NORM_EPS, Grid, PoolingAttention, feed_forward

PRIMARY_TASKS = (*FRAME_TASKS, ACTION)  # Those with a stream of their own in HRAM.
_ALL_TASKS = tuple(task.name for task in WORKFLOW)
_POSITION_WIDTH = 32  # Sines and cosines per box coordinate.


@dataclass
class Proposals:
    """The keyframes' instruments, padded to one length."""

    boxes: Tensor  # [B, N, 4] x0, y0, x1, y1 as fractions of the frame
    features: Tensor  # [B, N, F] the detector's
    present: Tensor  # [B, N] bool


@dataclass
class TaskOutputs:
    logits: dict[str, Tensor]  # Phase, step: [B, classes]. Instrument, action: [B, N, classes].
    features: dict[str, Tensor]  # [B, C], pooled over the clip or over the boxes.

    def probabilities(self) -> dict[str, Tensor]:
        """A box can do several actions at once. The chance that it is no instrument is left out."""
        chances = {
            task: logits.float().sigmoid() if task == ACTION.name else logits.float().softmax(-1)
            for task, logits in self.logits.items()
        }
        return {task: x[..., :-1] if task == INSTRUMENT.name else x for task, x in chances.items()}


class HCT(nn.Module):
    """With no task in `exchange`, this is the multi-task MViTv2 baseline.

    Args:
        classes: names by task; its keys are the tasks.
        exchange: the tasks that take part in HRAM. The others share plain self-attention.
        feature_width: of the detector's box features.
    """

    def __init__(
        self,
        trunk: MViT | FrameTrunk,
        classes: Mapping[str, Sequence[str]],
        exchange: Sequence[str] = _ALL_TASKS,
        use_spatial_adapter: bool = False,
        feature_width: int = 256,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        width, layout = trunk.width, (trunk.width, trunk.heads, trunk.grid)
        self.trunk, self.feature_width = trunk, feature_width
        self.box_tasks = [task.name for task in among(BOX_TASKS, classes)]
        self.reads_boxes = bool(self.box_tasks)
        # The instrument head reads the action stream too, so that stream exists for either.
        self.primary = [
            t.name for t in PRIMARY_TASKS if t.name in classes or (t is ACTION and self.reads_boxes)
        ]
        members = [task for task in exchange if task in classes]
        self.streams = nn.ModuleDict(
            {
                task: TaskStream([other for other in members if other != task], *layout)
                for task in self.primary
                if task in members and len(members) > 1
            }
        )
        self.attn = (
            PoolingAttention(width, *layout) if len(self.streams) < len(self.primary) else None
        )
        self.norm1, self.norm2, self.norm = (nn.LayerNorm(width, NORM_EPS) for _ in range(3))
        self.mlp = feed_forward(width)
        self.adapter = spatial_adapter(width) if use_spatial_adapter else None
        if self.reads_boxes:
            self.box_lift = MLP(feature_width + 4 * _POSITION_WIDTH, width, width)
            self.box_null = nn.Embedding(1, width)  # So that a frame with no box has a key.
        # The instrument head has one more class, for a box that is none.
        self.classifiers = nn.ModuleDict(
            {
                task: nn.Linear(
                    4 * width if task in self.box_tasks else width,
                    len(names) + (task == INSTRUMENT.name),
                )
                for task, names in classes.items()
            }
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, clips: Tensor, proposals: Proposals) -> TaskOutputs:
        """`clips` is [B, T, ...], each frame as `trunk.encode` gave it."""
        x = self.trunk(clips)
        instruments, present = x[:, :0], proposals.present
        if self.reads_boxes:
            # Half the sine's turn, so that opposite edges of the frame get different codes.
            position = sine_code(proposals.boxes / 2, _POSITION_WIDTH)
            lifted = self.box_lift(torch.cat([proposals.features, position], -1))
            null = self.box_null.weight.to(lifted.dtype).expand(len(x), 1, -1)
            instruments, present = torch.cat([null, lifted], 1), F.pad(present, (1, 0), value=True)

        normed = self.norm1(x)
        plain = self._finish(x + self.attn(normed)) if self.attn else x
        streams = {
            task: self._finish(x + hram(normed, instruments, present))
            for task, hram in self.streams.items()
        }
        streams = {task: streams.get(task, plain) for task in self.primary}

        features = {task: stream.mean(1) for task, stream in streams.items()}
        inputs = {task: stream[:, 0] for task, stream in streams.items()}
        if self.reads_boxes:
            counted = present.unsqueeze(-1)
            features[INSTRUMENT.name] = (instruments * counted).sum(1) / counted.sum(1)
            context = _box_context(streams[ACTION.name], self.trunk.grid, proposals.boxes)
            inputs |= dict.fromkeys(self.box_tasks, torch.cat([instruments[:, 1:], *context], -1))
        logits = {task: head(self.dropout(inputs[task])) for task, head in self.classifiers.items()}
        return TaskOutputs(logits, features)

    def _finish(self, x: Tensor) -> Tensor:
        """The block's feed-forward half, which all tasks share, and the final norm."""
        normed = self.norm2(x)
        x = x + self.mlp(normed)
        return self.norm(x + self.adapter(normed) if self.adapter else x)


def _box_context(stream: Tensor, grid: Grid, boxes: Tensor) -> list[Tensor]:
    """For each box, [B, N, C] each: the class token, and the cells under the box, both in the
    clip's last moment and over all of it.
    """

    def cover(start: Tensor, end: Tensor, cells: int) -> Tensor:
        edges = torch.arange(cells + 1, device=boxes.device) / cells
        return (torch.minimum(end, edges[1:]) - torch.maximum(start, edges[:-1])).clamp(min=0)

    x0, y0, x1, y1 = boxes.split(1, -1)
    rows, columns = cover(y0, y1, grid[1]), cover(x0, x1, grid[2])
    shares = (rows.unsqueeze(-1) * columns.unsqueeze(-2)).flatten(2)
    shares = (shares / shares.sum(-1, keepdim=True).clamp(min=1e-9)).to(stream.dtype)
    cells = stream[:, 1:].unflatten(1, (grid[0], -1))
    return [
        stream[:, :1].expand(-1, boxes.shape[1], -1),
        shares @ cells[:, -1],
        shares @ cells.mean(1),
    ]
