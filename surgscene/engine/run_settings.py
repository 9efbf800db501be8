"""A run's settings as flat builtins, to tell what changed between one command and the next."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from ..errors import UserError

CONFIG_FILE = "config.yaml"

Settings = dict[str, Any]  # By dotted key, as an override names it.

# These decide where, how long or how fast a run trains, and not what it learns.
_FREE = re.compile(
    r"train\.(output_dir|max_iter|device|amp|ddp|checkpointer|eval_period|best_metric|log_period"
    r"|allow_leaks|proposals)\b|dataloader\.test\.batch_size"
    r"|.*\.(num_workers|recompute|dataset\.folder)$"
)


def settings_of(config: DictConfig, labels: Mapping[str, str]) -> Settings:
    """`labels` holds a digest of each split's."""
    return _flat({"labels": labels}) | _flat(OmegaConf.to_container(config))


def saved_settings(run: Path) -> Settings:
    """From a run folder's config, read as data: loading a config can run code."""
    path = run / CONFIG_FILE
    try:
        return _flat(yaml.safe_load(path.read_bytes())) if path.exists() else {}
    except yaml.YAMLError as error:
        raise UserError(f"{path} cannot be read as a run's config: {error}") from error


def changed_keys(earlier: Settings, now: Settings) -> list[str]:
    return [key for key in now | earlier if earlier.get(key) != now.get(key)]


def describe_changes(earlier: Settings, now: Settings) -> list[str]:
    """Those that alter what is learnt."""
    return [
        f"the {key.removeprefix('labels.')} labels"
        if key.startswith("labels.")
        else f"{key} (was {earlier.get(key)}, is {now.get(key)})"
        for key in changed_keys(earlier, now)
        if not _FREE.match(key)
    ]


def _flat(node: Any, key: str = "") -> Settings:
    if not isinstance(node, Mapping):
        # A class is the same under any path that it was imported by.
        return {
            key: _builtin(node).rpartition(".")[2] if key.endswith("_target_") else _builtin(node)
        }
    parts = (_flat(value, f"{key}.{name}".lstrip(".")) for name, value in node.items())
    return {name: value for part in parts for name, value in part.items()}


def _builtin(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_flat(item) if isinstance(item, Mapping) else _builtin(item) for item in value]
    if type(value) in (bool, int, float, str, type(None)):
        return value
    return getattr(value, "__qualname__", type(value).__qualname__)
