"""Any timm model as a source of feature maps."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import timm
import torch.nn.functional as F
from timm.models import FeatureInfo, is_model_in_modules, split_model_name_tag
from torch import Tensor, nn

from ...errors import UserError, suggest
from ...ops.attention import has_fused_attention


class MapShape(NamedTuple):
    channels: int
    stride: int


class _VitMaps(nn.Module):
    """What `features_only` makes of a plain ViT, except that this can keep its last norm."""

    def __init__(self, model: Any, blocks: list[int] | int, last_norm: bool) -> None:
        super().__init__()
        self.model = model
        self.blocks = model.prune_intermediate_layers(blocks, prune_norm=not last_norm)
        self.feature_info = FeatureInfo(model.feature_info, tuple(self.blocks))

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.model.forward_intermediates(
            images, indices=self.blocks, norm=True, intermediates_only=True
        )


class TimmBackbone(nn.Module):
    """Has the interface of a Detectron2 backbone. Building it downloads nothing.

    Args:
        name: a timm architecture, with or without its weights' tag.
        frozen_norm: batch norm keeps its statistics and scale, as small batches need.
        drop_path: stochastic depth.
        position_size: for a plain ViT, the (height, width) whose position embedding is stored.
            Other sizes work too, at the cost of resampling it.
        frozen_blocks: for a plain ViT, this many blocks and what precedes them do not train.
        stages: keeps only this many of the first maps, where no level reads the later ones.
        last_norm: a plain ViT's tokens pass its last norm, as they did in pretraining.
    """

    def __init__(
        self,
        name: str,
        frozen_norm: bool = True,
        drop_path: float = 0.0,
        position_size: Sequence[int] | None = None,
        frozen_blocks: int = 0,
        stages: int | None = None,
        last_norm: bool = True,
    ) -> None:
        super().__init__()
        self.name, self.architecture = name, split_model_name_tag(name)[0]
        if not timm.is_model(self.architecture):
            hint = suggest(self.architecture, timm.list_models())
            raise UserError(f"timm has no model {self.architecture!r}. {hint}")
        self.position_size, self.stages, self.last_norm = position_size, stages, last_norm
        self.model = model = self._create(self.architecture, drop_path_rate=drop_path or None)
        if frozen_blocks and isinstance(model, _VitMaps):
            self.requires_grad_(False)
            for trained in (model.model.blocks[frozen_blocks:], model.model.norm):
                trained.requires_grad_(True)
        self.attentions: list[Any] = [m for m in self.modules() if getattr(m, "fused_attn", False)]
        norms = [module for module in self.modules() if isinstance(module, nn.BatchNorm2d)]
        self.frozen_norms = norms if frozen_norm else []
        for norm in self.frozen_norms:
            norm.requires_grad_(False).eval()
        for conv, norm in self._foldable() if frozen_norm else []:
            # Scaling the kernel, and not the map, saves a pass and half of the stored maps.
            conv.forward = partial(_convolve_folded, conv, norm)
            norm.forward = nn.Identity().forward

    def _create(self, name: str, **options: Any) -> Any:
        kept = tuple(range(self.stages or 0))
        if is_model_in_modules(self.architecture, ["vision_transformer", "eva", "deit"]):
            options |= {"img_size": tuple(self.position_size)} if self.position_size else {}
            whole = timm.create_model(name, num_classes=0, dynamic_img_size=True, **options)
            return _VitMaps(whole, list(kept) or 1, self.last_norm)
        if is_model_in_modules(self.architecture, ["swin_transformer", "swin_transformer_v2"]):
            options["strict_img_size"] = False
        options |= {"out_indices": kept} if kept else {}
        return timm.create_model(name, features_only=True, **options)

    def output_shape(self) -> dict[str, MapShape]:
        info = self.model.feature_info
        shapes = zip(info.channels(), info.reduction(), strict=True)
        return {f"stage{index}": MapShape(*shape) for index, shape in enumerate(shapes)}

    @property
    def size_divisibility(self) -> int:
        return max(self.model.feature_info.reduction())

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        for module in self.attentions:
            module.fused_attn = has_fused_attention(images)
        maps = self.model(images)
        if getattr(self.model, "output_fmt", None) == "NHWC":
            maps = [level.permute(0, 3, 1, 2) for level in maps]
        return {f"stage{index}": level for index, level in enumerate(maps)}

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self.frozen_norms:
            norm.eval()
        return self

    def pretrained_state(self, source: str) -> dict[str, Tensor]:
        """The weights of a hub model, or of a folder saved from the hub, under our names."""
        name = f"local-dir:{source}" if Path(source).is_dir() else source
        try:
            model = self._create(name, pretrained=True)
        except (OSError, RuntimeError, ValueError) as error:
            raise UserError(
                f"Could not get the pretrained weights timm://{source} ({error}). Without a "
                "network, copy the model's hub folder here and set "
                "train.init_checkpoint=timm:///path/to/folder."
            ) from error
        return model.state_dict(prefix="model.")

    def _foldable(self) -> list[tuple[Any, Any]]:
        """Each batch norm with the convolution that alone feeds it, where the layout is known."""
        if not is_model_in_modules(self.architecture, ["resnet"]):
            return []
        pairs = (pair for parent in self.modules() for pair in pairwise(parent.children()))
        return [(a, b) for a, b in pairs if type(a) is nn.Conv2d and type(b) is nn.BatchNorm2d]

    def fold_for_inference(self) -> None:
        norms = set()
        for conv, norm in self._foldable():
            conv.weight, conv.bias = (nn.Parameter(x, False) for x in _folded(conv, norm))
            vars(conv).pop("forward", None)
            norms.add(norm)
        for parent in list(self.modules()):
            for name, child in parent.named_children():
                if child in norms:
                    setattr(parent, name, nn.Identity())


def _folded(conv: Any, norm: Any) -> tuple[Tensor, Tensor]:
    """The kernel and bias of the one convolution that equals both, with the stored statistics."""
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    shift = -norm.running_mean if conv.bias is None else conv.bias - norm.running_mean
    return conv.weight * scale[:, None, None, None], norm.bias + shift * scale


def _convolve_folded(conv: Any, norm: Any, x: Tensor) -> Tensor:
    return F.conv2d(x, *_folded(conv, norm), conv.stride, conv.padding, conv.dilation, conv.groups)
