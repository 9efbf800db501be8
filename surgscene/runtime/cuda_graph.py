"""Replaying a network's GPU work without Python, which otherwise bounds it at batch 1."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

_WARM_UP_CALLS = 3  # Ordinary calls first: they pick algorithms and fill caches.
_MAX_GRAPHS = 4  # Each keeps its memory.


class GraphReplay:
    """Stands in for `forward(images)`. A result is valid only until the next call."""

    def __init__(self, forward: Callable[[Tensor], Any]) -> None:
        self.forward = forward
        self.calls: dict[torch.Size, int] = {}
        self.graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Any]] = {}

    def __call__(self, images: Tensor) -> Any:
        shape = images.shape
        self.calls[shape] = self.calls.get(shape, 0) + 1
        with torch.cuda.device_of(images):
            if self.calls[shape] == _WARM_UP_CALLS + 1 and len(self.graphs) < _MAX_GRAPHS:
                self._capture(images.clone())
            if shape not in self.graphs:
                return self.forward(images)
            graph, inputs, outputs = self.graphs[shape]
            inputs.copy_(images)
            graph.replay()
        return outputs

    def _capture(self, inputs: Tensor) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            with _capturing(graph, inputs.device):
                outputs = self.forward(inputs)
        except RuntimeError as error:  # A backbone that reads a tensor's value in Python.
            logger.warning("This network cannot be a CUDA graph, so it runs as it is: %s", error)
        else:
            self.graphs[inputs.shape] = graph, inputs, outputs


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph, device: torch.device) -> Iterator[None]:
    """`torch.cuda.graph` keeps one stream for all GPUs, and cleans up only after a success."""
    with ExitStack() as undo:
        # Freeing an old graph is forbidden during a capture.
        gc.collect()
        if gc.isenabled():
            undo.callback(gc.enable)
        gc.disable()
        # A failed capture leaves the generator's state unusable, so it gets a copy.
        generator = torch.cuda.default_generators[device.index]
        undo.callback(generator.graphsafe_set_state, generator.graphsafe_get_state())
        generator.graphsafe_set_state(generator.clone_state())
        torch.cuda.synchronize(device)
        undo.enter_context(torch.cuda.stream(torch.cuda.Stream(device)))
        # Thread-local, because `predict` copies earlier results off the GPU in another thread.
        graph.capture_begin(capture_error_mode="thread_local")
        undo.callback(graph.capture_end)
        yield
