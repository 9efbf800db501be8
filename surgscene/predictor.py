"""Frames in, predictions out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from .data.inputs import frame_input
from .errors import UserError, require_detectron2
from .io.files import PathLike
from .io.images import check_size
from .modeling.model_file import load_model
from .modeling.parts import build, describe
from .ops.randomness import seeded
from .runtime.clip_stream import ClipStream
from .runtime.devices import choose_device
from .runtime.inference import Inference
from .structures.result import FrameResult


class Predictor:
    """Hides preprocessing, device and precision.

    Args:
        model: a model file, a run folder, a checkpoint or a module, which is left as it is. By
            default the shipped model.
        threshold: the least score of a returned instance. By default the model's own.
        max_instances: the most instances returned per frame.
        device: "auto", "cpu", "cuda" or "cuda:N".
        mixed_precision: use 16-bit arithmetic where the hardware has it.
    """

    def __init__(
        self,
        model: Any = None,
        threshold: float | None = None,
        max_instances: int = 100,
        device: str = "auto",
        mixed_precision: bool = True,
    ) -> None:
        require_detectron2()
        if not 0 <= (threshold or 0) <= 1 or max_instances < 1:
            raise UserError("threshold must be from 0 to 1, and max_instances at least 1.")
        is_module = hasattr(model, "network")
        self.inference = Inference(
            model if is_module else load_model(model),
            choose_device(device),
            mixed_precision,
            in_place=not is_module,
        )
        self.model = self.inference.model
        self.model.threshold = self.model.usual_threshold if threshold is None else threshold
        self.model.max_instances = max_instances

    @classmethod
    def from_config(
        cls,
        config: PathLike,
        weights: PathLike | None = None,
        overrides: Sequence[str] = (),
        **options: Any,
    ) -> Self:
        """From a recipe's name or file. With no `weights` the model is untrained, for timing."""
        require_detectron2()
        from .config import get_config, plain
        from .modeling.weights.loading import load_trained

        spec = describe(plain(get_config(config, overrides).model))
        with seeded(0):
            model = load_trained(spec, str(weights)) if weights else build(spec)
        return cls(model, **options)

    @property
    def classes(self) -> Any:
        """Names in the order of the outputs: a list, or for HCT a list per task."""
        return self.model.classes

    def __call__(self, frame: np.ndarray) -> dict[str, Any]:
        """Results at the size of `frame`, uint8 RGB [H, W, 3]. HCT sees it as a still clip."""
        return next(self.stream([frame]))

    def stream(self, frames: Iterable[np.ndarray]) -> Iterator[dict[str, Any]]:
        """One result per frame. HCT takes the frames for one video, at one frame a second."""
        return map(self.model.for_detectron2, self.results(frames))

    def results(self, frames: Iterable[np.ndarray]) -> Iterator[FrameResult]:
        """As `stream`, in the form that the rest of surgscene takes."""
        if not self.model.reads_clips:
            run, predict = self.inference.run, self.model.predict
            yield from (run(predict, [self.prepare(frame)])[0] for frame in frames)
            return
        clips = ClipStream(self.inference)
        for frame in frames:
            yield from clips.push(self.prepare(frame))
        yield from clips.finish()

    def prepare(self, frame: np.ndarray) -> dict[str, Any]:
        """The model's input for a frame, with the boxes of the detector that it carries."""
        frame = np.asarray(frame)
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
            raise UserError(
                f"A frame must be uint8 RGB [H, W, 3], not {frame.dtype} {list(frame.shape)}."
            )
        check_size("The frame", *frame.shape[:2])
        item = frame_input(frame, self.model.input_size)
        if detector := getattr(self.model, "detector", None):
            item["proposals"] = self.inference.run(
                detector.propose, frame_input(frame, detector.input_size)
            )
        return item
