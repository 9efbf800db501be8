"""Building a model from plain data. Only the parts listed here can be built, so a model file
cannot run code; and their short names let the code move without breaking stored files.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from ..errors import UserError

_PARTS = {
    ".backbones.timm_backbone": ["TimmBackbone"],
    ".backbones.detail": ["WithDetail"],
    ".query.network": ["QueryNetwork"],
    ".query.encoder": ["DeformableEncoder", "InteractionEncoder", "SerialEncoder"],
    ".query.afe": ["AFE"],
    ".query.masked_decoder": ["MaskedDecoder"],
    ".query.anchor_decoder": ["AnchorDecoder", "AnchorMaskDecoder"],
    ".query.denoising": ["Denoising", "ContrastiveDenoising"],
    ".query.criterion": ["SetCriterion"],
    ".query.losses": ["SoftmaxClassLoss", "FocalClassLoss", "BoxLoss", "MaskLoss"],
    ".meta_arch.query": ["InstanceModel", "SemanticModel"],
    ".meta_arch.rcnn": ["RcnnModel", "SemanticRcnnModel"],
    ".hct.network": ["HCT"],
    ".hct.mvit": ["MViT"],
    ".hct.frame_trunk": ["FrameTrunk"],
    ".hct.criterion": ["TaskCriterion"],
    ".meta_arch.video": ["VideoModel"],
    "detectron2.modeling.backbone.resnet": ["ResNet", "BasicStem", "ResNet.make_default_stages"],
    "detectron2.modeling.backbone.fpn": ["FPN", "LastLevelMaxPool"],
    "detectron2.modeling.backbone.regnet": ["RegNet", "SimpleStem", "ResBottleneckBlock"],
    "detectron2.modeling.backbone.swin": ["SwinTransformer"],
    "detectron2.modeling.backbone.vit": ["ViT", "SimpleFeaturePyramid"],
}
_MODULE_OF = {name: module for module, names in _PARTS.items() for name in names}
_registered: dict[str, Any] = {}


def register_part(part: Any) -> Any:
    """A decorator that lets model files name a class or function of your own."""
    _registered[part.__qualname__] = part
    return part


def _find(name: str) -> Any:
    if name in _registered:
        return _registered[name]
    if name not in _MODULE_OF:
        raise UserError(
            f"{name!r} is not a part that model files may name. If it is your own, decorate it "
            "with surgscene.modeling.parts.register_part."
        )
    found: Any = import_module(_MODULE_OF[name], __package__)
    for attribute in name.split("."):
        found = getattr(found, attribute)
    return found


def describe(config: Any) -> Any:
    """Plain LazyConfig data, with callables as `_target_`, in the form that `build` takes."""
    if isinstance(config, Mapping):
        described = {key: describe(value) for key, value in config.items() if key != "_target_"}
        return (
            {"part": _name(config["_target_"])} | described if "_target_" in config else described
        )
    if isinstance(config, list | tuple):
        return [describe(item) for item in config]
    return {"class": _name(config)} if callable(config) else config


def _name(part: Any) -> str:
    if _find(part.__qualname__) is not part:
        raise UserError(f"{part.__module__}.{part.__qualname__} has the name of another part.")
    return part.__qualname__


def with_classes(spec: Any, classes: Any) -> Any:
    """The description with other class names, in every part that takes the model's."""
    old = spec["classes"]

    def replaced(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        return {k: classes if k == "classes" and v == old else replaced(v) for k, v in node.items()}

    return replaced(spec)


def build(spec: Any) -> Any:
    if isinstance(spec, list):
        return [build(item) for item in spec]
    if not isinstance(spec, dict):
        return spec
    if set(spec) == {"class"}:
        return _find(spec["class"])
    arguments = {key: build(value) for key, value in spec.items() if key != "part"}
    if "part" not in spec:
        return arguments
    try:
        return _find(spec["part"])(**arguments)
    except (TypeError, ValueError, KeyError, RuntimeError) as error:
        raise UserError(f"Cannot build {spec['part']} from its settings: {error!r}") from error
