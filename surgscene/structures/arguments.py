"""The arguments that a config or a model file can give to a class or function."""

from inspect import Parameter, signature
from typing import Any


def arguments_of(target: Any) -> dict[str, Any]:
    """With their defaults, or `Parameter.empty`. A subclass hands its **kwargs to its parent."""
    found: dict[str, Any] = {}
    for owner in getattr(target, "__mro__", [target]):
        parameters = signature(owner).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        found = {p.name: p.default for p in named} | found
        if all(
            p.kind is not Parameter.VAR_KEYWORD for p in parameters
        ) or owner.__module__.startswith("torch."):
            break
    return found
