"""A config as plain data: for a run's config.yaml, and for the processes that a run starts."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from ..errors import UserError
from .files import atomic_write
from .migrations import MOVED

CONFIG_FILE = "config.yaml"
FROM_SOURCE = "<from train.source>"  # Stands for a Python object that only a config file can give.


def as_data(node: Any, key: str | None = None) -> Any:
    """From a config's containers. A `_target_` becomes its dotted path, if it can be imported."""
    if type(node) is dict:
        return {name: as_data(value, name) for name, value in node.items()}
    if type(node) is list:
        return [as_data(item) for item in node]
    if key == "_target_" and callable(node):
        module, name = node.__module__, getattr(node, "__qualname__", "<")
        importable = module in sys.modules and module not in ("builtins", "__main__")
        return f"{module}.{name}" if importable and "<" not in name else FROM_SOURCE
    return node if type(node) in (bool, int, float, str, type(None)) else FROM_SOURCE


def from_data(node: Any, source_value: Callable[[str], Any], key: str = "") -> Any:
    """Undoes `as_data`, also for an earlier release's. `source_value` takes a dotted key."""
    if isinstance(node, dict):
        return {k: from_data(v, source_value, f"{key}.{k}".lstrip(".")) for k, v in node.items()}
    if isinstance(node, list):
        return [from_data(item, source_value, f"{key}.{n}") for n, item in enumerate(node)]
    if not isinstance(node, str):
        return node
    return source_value(key) if node == FROM_SOURCE else MOVED.get(node, node)


def write_config(path: Path, data: dict[str, Any]) -> None:
    with atomic_write(path) as partial:
        partial.write_bytes(
            yaml.safe_dump(
                data, default_flow_style=None, allow_unicode=True, width=100, encoding="utf-8"
            )
        )


class _WithoutObjects(yaml.SafeLoader):
    """Release 0.1.0 wrote Python objects as YAML's tags."""


_WithoutObjects.add_multi_constructor("tag:yaml.org,2002:python/", lambda *_: FROM_SOURCE)


def read_config_data(path: Path) -> dict[str, Any]:
    """Runs no code, as loading a config can."""
    try:
        return yaml.load(path.read_bytes(), _WithoutObjects)
    except yaml.YAMLError as error:
        raise UserError(f"{path} cannot be read as a run's config: {error}") from error
