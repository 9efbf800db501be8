"""Replaying a network's GPU work without Python, which otherwise bounds it at batch 1."""

import logging
from collections.abc import Callable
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
            # Thread-local, because `predict` copies earlier results off the GPU in another thread.
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                outputs = self.forward(inputs)
        except RuntimeError as error:  # A backbone that reads a tensor's value in Python.
            logger.warning("This network cannot be a CUDA graph, so it runs as it is: %s", error)
        else:
            self.graphs[inputs.shape] = graph, inputs, outputs
