"""Asymmetric feature enhancement (TAFE, section 2.3)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import depthwise_conv
from .attention import xavier


class StripBlock(nn.Module):
    """The attention map of equation 4: Conv1x1(sum of strip branches + shortcut)."""

    def __init__(self, width: int, sizes: Sequence[int], depthwise: bool) -> None:
        super().__init__()
        self.depthwise = depthwise
        self.sizes = list(sizes)

        def strip(height: int, length: int) -> nn.Conv2d:
            # Depthwise strips have no bias, so that they fold exactly, borders included.
            groups, padding = width if depthwise else 1, (height // 2, length // 2)
            return nn.Conv2d(width, width, (height, length), 1, padding, 1, groups, not depthwise)

        self.rows = nn.ModuleList(strip(1, k) for k in sizes)
        self.columns = nn.ModuleList(strip(k, 1) for k in sizes)
        self.mix = nn.Conv2d(width, width, 1)

    def branch(self, x: Tensor, row: nn.Module, column: nn.Module) -> Tensor:
        raise NotImplementedError

    def branch_kernel(self, row: Tensor, column: Tensor) -> Tensor:
        """The depthwise branch as one [C, 1, k, k] kernel."""
        raise NotImplementedError

    def kernel(self) -> Tensor:
        """All depthwise branches and the shortcut as one kernel: one pass over a map, not ten."""
        size = max(self.sizes)
        total = _centred(torch.ones_like(self.mix.weight[:, :1], dtype=torch.float32), size)
        for row, column in zip(self.rows.parameters(), self.columns.parameters(), strict=True):
            total = total + _centred(self.branch_kernel(row.float(), column.float()), size)
        return total

    def forward(self, x: Tensor) -> Tensor:
        if self.depthwise:
            return self.mix(depthwise_conv(x, self.kernel()))
        pairs = zip(self.rows, self.columns, strict=True)
        return self.mix(sum((self.branch(x, row, column) for row, column in pairs), x))


class AnatomyBlock(StripBlock):
    """Equation 2: strips in cascade cover a square, for polygon-like organs."""

    def branch(self, x: Tensor, row: nn.Module, column: nn.Module) -> Tensor:
        return column(row(x))

    def branch_kernel(self, row: Tensor, column: Tensor) -> Tensor:
        return column * row


class TransposedAnatomyBlock(AnatomyBlock):
    """The authors' code exchanges height and width, so its cascade takes the column first."""

    def branch(self, x: Tensor, row: nn.Module, column: nn.Module) -> Tensor:
        return row(column(x))


class InstrumentBlock(StripBlock):
    """Equation 3: strips side by side cover a cross, for bars and threads."""

    def branch(self, x: Tensor, row: nn.Module, column: nn.Module) -> Tensor:
        return column(x) + row(x)

    def branch_kernel(self, row: Tensor, column: Tensor) -> Tensor:
        return _centred(column, row.shape[-1]) + _centred(row, row.shape[-1])


BLOCKS = {
    "anatomy": AnatomyBlock,
    "anatomy_transposed": TransposedAnatomyBlock,
    "instrument": InstrumentBlock,
}


class AFE(nn.Module):
    """E: the sum of equation 4 over the blocks, on one level's [B, C, H, W] map.

    Args:
        blocks: the `BLOCKS` that take part.
        aggregation: the size of the first convolution.
        strips: the strips' lengths.
        depthwise: the aggregation and the strips work channel by channel.
        start_at_zero: E is zero at first, so pretrained encoder weights keep their meaning.
    """

    def __init__(
        self,
        width: int,
        blocks: Sequence[str] = ("anatomy", "instrument"),
        aggregation: int = 5,
        strips: Sequence[int] = (3, 5, 7),
        depthwise: bool = True,
        start_at_zero: bool = True,
    ) -> None:
        super().__init__()
        groups = width if depthwise else 1
        self.aggregate = nn.Conv2d(width, width, aggregation, 1, aggregation // 2, groups=groups)
        self.blocks = nn.ModuleDict(
            {name: BLOCKS[name](width, strips, depthwise) for name in blocks}
        )
        if not start_at_zero:
            xavier(self)
        for name, parameter in self.named_parameters():
            if start_at_zero and ".mix." in name:
                nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        if self.aggregate.groups > 1:
            x = depthwise_conv(x, self.aggregate.weight, self.aggregate.bias)
        else:
            x = self.aggregate(x)
        first, *others = (block(x) for block in self.blocks.values())
        return sum(others, first) * x


def _centred(kernel: Tensor, size: int) -> Tensor:
    top, left = ((size - side) // 2 for side in kernel.shape[-2:])
    return F.pad(kernel, (left, left, top, top))
