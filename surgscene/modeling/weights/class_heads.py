"""Carrying what a model has learnt per class over to other classes, by name."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...structures.names import positions

PER_CLASS = re.compile(
    r"class_head|label_embedding|cls_score|bbox_pred|mask_head\.predictor|\.classifiers\."
)
_QUERIES = ("network.decoder.query_content", "network.decoder.query_position")


def matched_heads(model: Any, state: dict[str, Tensor], classes: Any) -> dict[str, Tensor]:
    """The weights of `model` that can come from `state`, whose model had `classes`.

    Each class that both have keeps its rows, wherever it stands; the others keep `model`'s.
    """
    own, matched = model.state_dict(), {}
    for key in filter(PER_CLASS.search, own.keys() & state.keys()):
        old, new = classes, model.classes
        if isinstance(new, dict):  # network.classifiers.TASK.weight
            task = key.split(".")[2]
            old, new = old.get(task, []), new.get(task, [])
        if (rows := _rows(key, state[key], own[key], old, new)) is not None:
            matched[key] = rows
    if matched and getattr(getattr(model, "criterion", None), "class_queries", False):
        for key in (key for key in _QUERIES if key in state and state[key].shape == own[key].shape):
            matched[key] = state[key][_query_order(len(own[key]), classes, model.classes)]
    return matched


def _rows(
    key: str, stored: Tensor, own: Tensor, old: Sequence[str], new: Sequence[str]
) -> Tensor | None:
    found = positions(new, old)
    if all(index is None for index in found) or stored.shape[1:] != own.shape[1:]:
        return None
    each = 4 if "bbox_pred" in key else 1
    if len(stored) == len(own) == each:  # One box for all classes.
        return stored
    # Rows past the classes' own are for "no object". A head of another kind has more or fewer.
    if len(stored) - each * len(old) != len(own) - each * len(new):
        return None
    rows = [
        own[each * mine :][:each] if theirs is None else stored[each * theirs :][:each]
        for mine, theirs in enumerate(found)
    ]
    return torch.cat([*rows, stored[each * len(old) :]])


def _query_order(queries: int, old: Sequence[str], new: Sequence[str]) -> list[int]:
    """Query c answers for class c, so it moves with its class. A new class gets a free query."""
    found = [q if q is not None and q < queries else None for q in positions(new[:queries], old)]
    spare = sorted(set(range(queries)) - set(found), key=lambda query: (query < len(old), query))
    return [spare.pop(0) if query is None else query for query in found] + spare
