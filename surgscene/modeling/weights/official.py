"""The layouts of official Mask2Former, MaskDINO and TAFE checkpoints, and their translation."""

import re
from collections.abc import Mapping

from torch import Tensor

from ...errors import UserError, abridge
from ...io.files import PathLike

_PIXELS = r"sem_seg_head\.pixel_decoder\."
_ENCODER = _PIXELS + r"transformer\.encoder\."
_DECODER = r"sem_seg_head\.predictor\."
_MASKED = _DECODER + r"transformer_"
_ANCHOR = _DECODER + r"decoder\.layers\.(\d+)\."

# The first pattern that matches a key's start renames it. None drops a copy of a shared weight.
_RENAMES: list[tuple[str, str | None]] = [
    (r"criterion\.|pixel_(mean|std)$", None),
    (_DECODER + r"(decoder\.norm|(decoder\.)?bbox_embed)\.", None),
    *(
        (_PIXELS + rf"input_proj\.{level}\.{index}\.", f"projections.stride{stride}.{layer}.")
        for level, stride in enumerate((32, 16, 8))
        for index, layer in enumerate(("conv", "norm"))
    ),
    (_PIXELS + r"transformer\.level_embed", "encoder.level_embedding"),
    (_ENCODER + r"layers\.(\d+)\.self_attn\.", r"encoder.layers.\1.attention."),
    (_ENCODER + r"layers\.(\d+)\.norm1\.", r"encoder.layers.\1.attention.norm."),
    (_ENCODER + r"layers\.(\d+)\.norm2\.", r"encoder.layers.\1.feed_forward.norm."),
    (_ENCODER + r"layers\.(\d+)\.(linear)", r"encoder.layers.\1.feed_forward.\2"),
    (_ENCODER + r"asym\.conv_5_5\.", "encoder.afe.aggregate."),
    *(
        (_ENCODER + rf"asym\.conv_{theirs}{mark}\.", f"encoder.afe.blocks.{block}.{ours}.")
        for mark, block in (("", "anatomy_transposed"), ("n", "instrument"))
        for theirs, ours in [
            ("1_1", "mix"),
            *((f"1_{n + 1}1", f"rows.{n}") for n in range(3)),
            *((f"{n + 1}1_1", f"columns.{n}") for n in range(3)),
        ]
    ),
    (_PIXELS + r"adapter_1\.norm\.", "mask_features.lateral.norm."),
    (_PIXELS + r"adapter_1\.", "mask_features.lateral.conv."),
    (_PIXELS + r"layer_1\.norm\.", "mask_features.norm."),
    (_PIXELS + r"layer_1\.", "mask_features.conv."),
    (_PIXELS + r"mask_features\.", "mask_features.output."),
    (_MASKED + r"(\w+_attention)_layers\.(\d+)\.(\w+_attn\.)?", r"decoder.layers.\2.\1."),
    (_MASKED + r"ffn_layers\.(\d+)\.", r"decoder.layers.\1.feed_forward."),
    (_DECODER + r"(query_feat|static_query)\.weight", "decoder.query_content"),
    (_DECODER + r"query_embed\.weight", "decoder.query_position"),
    (_DECODER + r"level_embed\.weight", "decoder.level_embedding"),
    (_DECODER + r"decoder_norm\.", "decoder.norm."),
    (_DECODER + r"(class|mask)_embed\.", r"decoder.\1_head."),
    (_DECODER + r"_bbox_embed\.", "decoder.box_head."),
    (_DECODER + r"enc_output\.", "decoder.token_head.0."),
    (_DECODER + r"enc_output_norm\.", "decoder.token_head.1."),
    (_DECODER + r"label_enc\.", "decoder.denoising.label_embedding."),
    (_DECODER + r"decoder\.ref_point_head\.", "decoder.position_head."),
    (_ANCHOR + r"(self|cross)_attn\.", r"decoder.layers.\1.\2_attention."),
    (_ANCHOR + r"norm1\.", r"decoder.layers.\1.cross_attention.norm."),
    (_ANCHOR + r"norm2\.", r"decoder.layers.\1.self_attention.norm."),
    (_ANCHOR + r"norm3\.", r"decoder.layers.\1.feed_forward.norm."),
    (_ANCHOR + r"(linear)", r"decoder.layers.\1.feed_forward.\2"),
    # Detectron2's ResNet to timm's.
    (r"backbone\.stem\.conv1\.norm\.", "backbone.model.bn1."),
    (r"backbone\.stem\.conv1\.", "backbone.model.conv1."),
    *(
        (
            rf"backbone\.res{stage + 1}\.(\d+)\.{theirs}\.",
            rf"backbone.model.layer{stage}.\1.{ours}.",
        )
        for stage in range(1, 5)
        for theirs, ours in [
            (r"shortcut\.norm", "downsample.1"),
            ("shortcut", "downsample.0"),
            (r"conv(\d)\.norm", r"bn\2"),
            (r"conv(\d)", r"conv\2"),
        ]
    ),
]
_LAYER_NAMES = {
    "linear1": "mlp.layers.0",
    "linear2": "mlp.layers.1",
    "sampling_offsets": "offsets",
    "attention_weights": "weights",
    "value_proj": "value",
    "output_proj": "output",
    "out_proj": "output",
}


def is_official(state: Mapping[str, Tensor]) -> bool:
    return any(key.startswith("sem_seg_head.") for key in state)


def recognise(state: Mapping[str, Tensor], source: PathLike) -> str:
    """The name of the recipe whose model the checkpoint holds."""
    if "sem_seg_head.pixel_decoder.input_proj.3.0.weight" in state:
        raise UserError(
            f"{source} has four encoder levels, as MaskDINO's hid2048 checkpoints do. Only the "
            "three-level layout (maskdino_r50_50ep_300q_hid1024_3sd1) is supported."
        )
    marks = {
        "sem_seg_head.pixel_decoder.transformer.encoder.asym.conv_5_5.weight": "tafe_r50_release",
        "sem_seg_head.predictor.enc_output.weight": "maskdino_r50",
        "sem_seg_head.predictor.transformer_ffn_layers.0.norm.weight": "mask2former_r50",
    }
    for key, recipe in marks.items():
        if key in state:
            return recipe
    raise UserError(
        f"{source} is no official Mask2Former, MaskDINO or TAFE checkpoint. Its weights are "
        f"{abridge(state, 3)}."
    )


def translate(state: Mapping[str, Tensor], source: PathLike) -> dict[str, Tensor]:
    """An official state dict under the names and layouts of `InstanceModel`."""
    recipe = recognise(state, source)
    ours: dict[str, Tensor] = {}
    for key, tensor in state.items():
        rule = next((rule for rule in _RENAMES if re.match(rule[0], key)), None)
        if rule is None:
            raise UserError(f"{source} has a weight that {recipe} has no place for: {key}.")
        if rule[1] is not None:
            renamed = re.sub(rule[0], rule[1], key, count=1).split(".")
            ours |= _relayout(".".join(_LAYER_NAMES.get(part, part) for part in renamed), tensor)
    return {f"network.{key}": tensor for key, tensor in ours.items()}


def _relayout(key: str, tensor: Tensor) -> dict[str, Tensor]:
    if "in_proj_" in key:
        parts = zip(("query", "key", "value"), tensor.chunk(3), strict=True)
        return {key.replace("in_proj_", f"{name}."): part for name, part in parts}
    if ".offsets." in key:  # Their x and y alternate; ours has every x first.
        return {key: tensor.unflatten(0, (-1, 2)).transpose(0, 1).flatten(0, 1)}
    if ".afe." in key:  # Their AFE sees maps with height and width exchanged.
        swapped = {"rows": "columns", "columns": "rows"}
        key = ".".join(swapped.get(part, part) for part in key.split("."))
        return {key: tensor.transpose(2, 3) if tensor.dim() == 4 else tensor}
    if key.endswith("running_var"):  # Frozen batch norm does not count its batches.
        return {
            key: tensor,
            key.replace("running_var", "num_batches_tracked"): tensor.new_zeros(()),
        }
    return {key: tensor}
