"""Describing a model as plain data, and building it from that.

A config is a program, so whatever it names can be built. A model file must not run code, so it can
name only our parts, the layers of a few libraries, and what the user has imported for it.
"""

import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import is_dataclass
from functools import partial, reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import yaml
from torch import nn

from ..errors import UserError
from ..structures.arguments import arguments_of

# These go by their short names, which lets the code move without breaking stored files.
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
    "detectron2.config": ["CfgNode", "get_cfg"],
    "detectron2.layers": ["ShapeSpec"],
    "detectron2.modeling.backbone.resnet": ["ResNet", "BasicStem", "ResNet.make_default_stages"],
    "detectron2.modeling.backbone.fpn": ["FPN", "LastLevelMaxPool"],
    "detectron2.modeling.backbone.regnet": ["RegNet", "SimpleStem", "ResBottleneckBlock"],
    "detectron2.modeling.backbone.swin": ["SwinTransformer"],
    "detectron2.modeling.backbone.vit": ["ViT", "SimpleFeaturePyramid"],
}
_MODULE_OF = {name: module for module, names in _PARTS.items() for name in names}
_LIBRARIES = (
    "torch.nn.modules.",
    "torchvision.ops.",
    "timm.layers.",
    "detectron2.layers.",
    "detectron2.modeling.",
)
_trusted: dict[str, Any] = {}  # What was registered, or described from a config in this process.
_imported: dict[str, ModuleType] = {}

Spec = dict[str, Any]


def register_part(part: Any) -> Any:
    """A decorator that lets model files name a class or function of your own."""
    _trusted[part.__qualname__] = part
    return part


def import_parts(name: str) -> None:
    """Imports a module by its name or file, and lets model files name what it defines."""
    path = Path(name).absolute()
    name, folder = (path.stem, path.parent) if name.endswith(".py") else (name, Path.cwd())
    sys.path.append(str(folder))
    try:
        _imported[name] = import_module(name)
    except ImportError as error:
        raise UserError(f"Cannot import {name}: {error}") from error


def _attribute(module: ModuleType | None, name: str) -> Any:
    return reduce(lambda owner, key: getattr(owner, key, None), name.split("."), module)


def _find(name: str) -> Any:
    """A name is short, or MODULE:NAME. What a config file defines has no module."""
    module, _, short = name.rpartition(":")
    if found := _trusted.get(name) or (not module.startswith(_LIBRARIES) and _trusted.get(short)):
        return found
    if name in _MODULE_OF:
        return _attribute(import_module(_MODULE_OF[name], __package__), name)
    candidates = [*_imported.values()] if not module else [sys.modules.get(module)]
    if module.startswith(_LIBRARIES):
        with suppress(ImportError):
            candidates = [import_module(module)]
    for source in filter(None, candidates):
        if (found := _attribute(source, short)) and _may_be_named(found, source):
            return found
    how = (
        f"--import {module}"
        if module
        else "--import FILE, for the config or module that defines it"
    )
    raise UserError(
        f"This model needs {short}, which is not a part of surgscene. If you trust it, add {how}; "
        "in Python, call surgscene.modeling.parts.import_parts."
    )


def _may_be_named(part: Any, source: ModuleType) -> bool:
    module = source.__name__
    if getattr(part, "__module__", None) != module:  # The module has only imported it.
        return False
    if any(f"{module}.".startswith(f"{name}.") for name in _imported):
        return True
    if module.startswith("detectron2.modeling.backbone.") and part.__name__.startswith("build_"):
        return True
    # Layers: a library's, or those of a program that has imported its own.
    is_own = not (getattr(source, "__file__", None) or "").startswith((sys.prefix, sys.base_prefix))
    return (
        (module.startswith(_LIBRARIES) or is_own)
        and isinstance(part, type)
        and issubclass(part, nn.Module)
    )


def _name(part: Any) -> str:
    short = part.__qualname__
    if (
        short in _MODULE_OF
        and part.__module__.startswith(("surgscene.", "detectron2."))
        and _find(short) is part
    ):
        return short
    name = f"{'' if part.__module__ in ('builtins', None) else part.__module__}:{short}"
    _trusted[name] = part
    return name


def describe(config: Any, key: str = "model") -> Any:
    """Plain LazyConfig data, with callables as `_target_`, in the form that `build` takes."""
    if config is None or isinstance(config, bool | int | float | str):
        return config
    if isinstance(config, partial):
        return {"partial": describe([config.func, config.args, config.keywords], key)}
    if type(config).__name__ == "CfgNode":
        config = {"_target_": type(config), "init_dict": yaml.safe_load(config.dump())}
    elif hasattr(config, "_asdict"):
        config = {"_target_": type(config)} | config._asdict()
    elif is_dataclass(config) and not isinstance(config, type):
        config = {"_target_": type(config)} | vars(config)
    if isinstance(config, Mapping):
        if isinstance(target := config.get("_target_"), partial) and not target.args:
            config = {**target.keywords, **config, "_target_": target.func}
        described = {k: describe(v, f"{key}.{k}") for k, v in config.items() if k != "_target_"}
        return (
            {"part": _name(config["_target_"])} | described if "_target_" in config else described
        )
    if isinstance(config, list | tuple):
        return [describe(item, f"{key}.{index}") for index, item in enumerate(config)]
    if getattr(config, "__name__", "<lambda>") != "<lambda>" and hasattr(config, "__qualname__"):
        return {"class": _name(config)}
    _trusted[key] = config  # Only the config can give it again.
    return {"object": key}


def resolved(spec: Any) -> Any:
    """With the defaults written out, so that changing one cannot change a stored model."""
    if not isinstance(spec, dict):
        return [resolved(item) for item in spec] if isinstance(spec, list) else spec
    spec = {key: resolved(value) for key, value in spec.items()}
    part = _find(spec["part"]) if "part" in spec else None
    # Another release of a library may not know today's arguments.
    if not part or (part.__module__ or "").startswith((*_LIBRARIES, "detectron2.")):
        return spec
    for name, default in arguments_of(part).items():
        with suppress(TypeError):  # A class or an object, or no default at all.
            spec.setdefault(name, json.loads(json.dumps(default)))
    return spec


def without_loss(spec: Spec) -> Spec:
    return {
        k: without_loss(v) if k == "detector" and v else v
        for k, v in spec.items()
        if k != "criterion"
    }


def with_classes(spec: Any, classes: Any) -> Any:
    """The description with other class names, in every part that takes the model's."""
    old = spec["classes"]

    def replaced(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        return {k: classes if k == "classes" and v == old else replaced(v) for k, v in node.items()}

    return replaced(spec)


class _Settings(dict):
    """Read by key or by attribute, like the dicts that Detectron2's `instantiate` passes."""

    def __getattr__(self, key: str) -> Any:
        return self[key] if key in self else object.__getattribute__(self, key)


def build(spec: Any) -> Any:
    if not isinstance(spec, dict):
        return [build(item) for item in spec] if isinstance(spec, list) else spec
    match list(spec.items()):
        case [("class", name)]:
            return _find(name)
        case [("partial", [function, arguments, keywords])]:
            return partial(build(function), *build(arguments), **build(keywords))
        case [("object", key)] if key in _trusted:
            return deepcopy(_trusted[key])
        case [("object", key)]:
            raise UserError(
                f"This model's {key} was a Python object, which no file can hold. Load it "
                "through its config, with --eval-only or Predictor.from_config, or use a class or "
                "a partial there."
            )
    arguments = {key: build(value) for key, value in spec.items() if key != "part"}
    if "part" not in spec:
        return _Settings(arguments)
    part = _find(spec["part"])
    for name, default in arguments_of(part).items():
        if isinstance(default, tuple) and isinstance(arguments.get(name), list):
            arguments[name] = tuple(arguments[name])
    try:
        return part(**arguments)
    except (TypeError, ValueError, KeyError, RuntimeError) as error:
        raise UserError(f"Cannot build {spec['part']} from its settings: {error!r}") from error
