"""Bringing the model descriptions in stored files up to today's format."""

from typing import Any

FORMAT_VERSION = 2  # Of model files and checkpoints, which both hold a description.

# What a part did in each earlier version, as the arguments that make it do so today.
_EARLIER_BEHAVIOUR: dict[int, dict[str, dict[str, Any]]] = {
    1: {"TimmBackbone": {"last_norm": False}, "TaskCriterion": {"sums_actions": True}}
}


def migrated(spec: Any, version: int) -> Any:
    """The description that computes today what `spec` computed in a file of `version`."""
    if not isinstance(spec, dict):
        return spec
    spec = {key: migrated(value, version) for key, value in spec.items()}
    for earlier in range(version, FORMAT_VERSION):
        spec = _EARLIER_BEHAVIOUR[earlier].get(spec.get("part", ""), {}) | spec
    return spec


def as_trained(spec: Any, stored: Any) -> Any:
    """`spec`, made to fit the weights of `stored` wherever that keeps an earlier behaviour.

    A config says nothing of these arguments, so its own run's weights would not fit it.
    """
    if not isinstance(spec, dict) or not isinstance(stored, dict):
        return spec
    names = [
        name
        for parts in _EARLIER_BEHAVIOUR.values()
        for name in parts.get(spec.get("part", ""), {})
    ]
    kept = {name: stored[name] for name in names if name in stored}
    return kept | {key: as_trained(value, stored.get(key)) for key, value in spec.items()}
