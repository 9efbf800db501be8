"""Starting HCT from torchvision's MViTv2-S."""

from collections.abc import Mapping

from torch import Tensor

from ...errors import UserError
from ..hct.mvit import MViT
from ..hct.network import HCT


def is_mvit(state: Mapping[str, Tensor]) -> bool:
    return "pos_encoding.class_token" in state


def translate_mvit(state: Mapping[str, Tensor], network: object) -> dict[str, Tensor]:
    """Under `VideoModel`'s names. Every task's self-attention starts as the last block's."""
    if not isinstance(network, HCT) or not isinstance(network.trunk, MViT):
        raise UserError("These are MViT weights, and this model has no MViT trunk.")
    last = f"blocks.{len(network.trunk.blocks)}."
    owners = [f"streams.{task}." for task in network.streams] + [""] * bool(network.attn)
    ours: dict[str, Tensor] = {}
    for key, tensor in state.items():
        if key.startswith(f"{last}attn."):
            ours |= {owner + key.removeprefix(last): tensor for owner in owners}
        elif key.startswith((last, "norm.")):
            ours[key.removeprefix(last)] = tensor
        elif not key.startswith("head."):
            ours["trunk." + key.removeprefix("pos_encoding.")] = tensor
    return {f"network.{key}": tensor for key, tensor in ours.items()}
