"""HCT on a stream of frames, with the same results as clip by clip."""

from collections import deque
from typing import Any

import torch
from torch import Tensor

from ..structures.result import FrameResult
from .inference import Inference


class ClipStream:
    """Each frame is encoded once. Its result comes `lookahead` frames later."""

    def __init__(self, inference: Inference) -> None:
        self.run, self.model = inference.run, inference.model
        self.trunk = self.model.network.trunk
        self.clip: deque[Tensor] = deque(maxlen=self.trunk.frames)
        self.waiting: deque[dict[str, Any]] = deque()

    def push(self, item: dict[str, Any]) -> list[FrameResult]:
        """`item` has `image`, `height`, `width` and maybe `proposals`. Gives what is now due."""
        encoded = self.run(self.trunk.encode, item["image"][None].to(self.model.device))[0]
        copies = 1 if self.clip else self.trunk.frames  # The first frame fills the past.
        self.clip.extend([encoded] * copies)
        self.waiting.append(item)
        return [self._answer()] if len(self.waiting) > self.model.lookahead else []

    def finish(self) -> list[FrameResult]:
        """The results still owed, with the last frame filling the future."""
        self.clip.extend(list(self.clip)[-1:] * (self.model.lookahead - len(self.waiting)))
        results = []
        while self.waiting:
            self.clip.append(self.clip[-1])
            results.append(self._answer())
        return results

    def _answer(self) -> FrameResult:
        clips = torch.stack(list(self.clip))[None]
        return self.run(self.model.predict_encoded, clips, [self.waiting.popleft()])[0]
