"""What has moved or changed since earlier releases. It is applied as their files are read."""

from typing import Any

FORMAT_VERSION = 2  # Of model files and checkpoints, which both hold a model's description.

# What a part did in each earlier version, as the arguments that make it do so today.
EARLIER_BEHAVIOUR: dict[int, dict[str, dict[str, Any]]] = {
    1: {"TimmBackbone": {"last_norm": False}, "TaskCriterion": {"sums_actions": True}}
}
# The paths by which a run's config.yaml names what has moved since.
MOVED = {"surgscene.data.datasets.load_dataset": "surgscene.data.catalog.load_dataset"}


def migrated(spec: Any, version: int) -> Any:
    """The description that computes today what `spec` computed in a file of `version`."""
    if not isinstance(spec, dict):
        return spec
    spec = {key: migrated(value, version) for key, value in spec.items()}
    for earlier in range(version, FORMAT_VERSION):
        spec = EARLIER_BEHAVIOUR[earlier].get(spec.get("part", ""), {}) | spec
    return spec


def parts_in(spec: Any) -> list[dict[str, Any]]:
    """Of the model itself, without the detector that it may carry."""
    if not isinstance(spec, dict):
        return []
    inner = [part for key, value in spec.items() if key != "detector" for part in parts_in(value)]
    return [spec, *inner] if "part" in spec else inner


def as_trained(spec: Any, stored: Any) -> Any:
    """`spec`, made to fit the weights of `stored` wherever that keeps an earlier behaviour.

    A config says nothing of these arguments, so its own run's weights would not fit it.
    """
    if not isinstance(spec, dict):
        return spec
    kept = {
        name: part[name]
        for part in parts_in(stored)
        if (part["part"], part.get("name")) == (spec.get("part"), spec.get("name"))
        for parts in EARLIER_BEHAVIOUR.values()
        for name in parts.get(part["part"], {}).keys() & part.keys()
    }
    return kept | {k: v if k == "detector" else as_trained(v, stored) for k, v in spec.items()}
