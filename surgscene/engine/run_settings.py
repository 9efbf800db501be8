"""A run's settings as flat builtins, to tell what changed between one command and the next."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from ..config import config_as_data
from ..io.config_file import CONFIG_FILE, read_config_data

Settings = dict[str, Any]  # By dotted key, as an override names it.

# These decide where, how long or how fast a run trains, and not what it learns.
_FREE = re.compile(
    r"train\.(output_dir|max_iter|device|amp|ddp|checkpointer|eval_period|best_metric|log_period"
    r"|allow_leaks|proposals|source)\b|dataloader\.test\.batch_size"
    r"|.*\.(num_workers|recompute|dataset\.folder)$"
)


def settings_of(config: DictConfig, labels: Mapping[str, str]) -> Settings:
    """`labels` holds a digest of each split's."""
    return _flat({"labels": labels} | config_as_data(config))


def saved_settings(run: Path) -> Settings:
    return _flat(read_config_data(run / CONFIG_FILE)) if (run / CONFIG_FILE).exists() else {}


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
    if isinstance(node, list) and any(isinstance(item, Mapping) for item in node):
        node = dict(enumerate(node))
    if not isinstance(node, Mapping):  # A class is the same under any path that it was imported by.
        return {key: node.rpartition(".")[2] if key.endswith("_target_") else node}
    parts = (_flat(value, f"{key}.{name}".lstrip(".")) for name, value in node.items())
    return {name: value for part in parts for name, value in part.items()}
