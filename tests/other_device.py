"""A second device for machines that have none.

Its tensors call themselves "meta" and compute on the CPU. As with a GPU's, they cannot meet a CPU
tensor in one operation or become NumPy arrays. Unlike fake tensors they have values, which matching
and post-processing need.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
_TRANSFERS = (aten._to_copy.default, aten.copy_.default)
# A GPU's tensor takes the host's indices, but not the other way round.
_INDEXING = (
    aten.index.Tensor,
    aten.index_put_.default,
    aten.index_put.default,
    aten._index_put_impl_.default,
)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        remote = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            values.stride(),
            values.storage_offset(),
            dtype=values.dtype,
            device=DEVICE,
        )
        remote.held = values
        return remote

    def __repr__(self):
        return f"Remote({self.held})"

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


def _run(function, args, kwargs):
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    remote = any(isinstance(x, Remote) for x in tensors)
    target = torch.device(kwargs["device"]) if kwargs.get("device") else DEVICE if remote else None
    if not remote and target != DEVICE:
        return function(*args, **kwargs)
    if function in _INDEXING:
        tensors = [args[0], *args[2:3]]
    if remote and function not in _TRANSFERS and any(x.is_cpu and x.dim() for x in tensors):
        raise RuntimeError(f"{function} expected all tensors to be on the same device")
    held_args, held_kwargs = tree_map_only(Remote, lambda x: x.held, (args, kwargs))
    result = function(*held_args, **held_kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
    if target != DEVICE or (function is aten.copy_.default and args[0].is_cpu):
        return result
    return return_and_correct_aliasing(
        function, args, kwargs, tree_map_only(torch.Tensor, Remote, result)
    )


class _Operators(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


class _Literals(TorchFunctionMode):
    """These would drop their data on the way to "meta", before any operator sees it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor and args[0].is_meta:
            function, args, kwargs = (
                torch.tensor,
                args[1:],
                {"dtype": args[0].dtype, "device": DEVICE} | kwargs,
            )
        is_literal = function in (torch.tensor, torch.as_tensor) and not isinstance(
            args[0], torch.Tensor
        )
        if is_literal and torch.device(kwargs.get("device") or "cpu") == DEVICE:
            return function(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and args[0].is_meta:
            args = (args[0], _as_tensors(args[1]), *args[2:])
            if len(args) > 2 and not isinstance(args[2], torch.Tensor):
                args = (*args[:2], torch.tensor(args[2], dtype=args[0].dtype).to(DEVICE))
        return function(*args, **kwargs)


def _as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(_as_tensors, index))
    return torch.tensor(index) if isinstance(index, list) else index


@contextmanager
def other_device():
    with _Literals(), _Operators():
        yield DEVICE
