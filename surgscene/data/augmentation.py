"""Random views of a frame. One view moves a sample's frames, masks and boxes together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from ..io.images import resize_frame


@dataclass
class View:
    """`warp` [2, 3] maps the frame's unit square to the view's. `colour` [3, 4] acts on RGB."""

    size: tuple[int, int]
    warp: np.ndarray = field(default_factory=lambda: np.eye(2, 3))
    colour: np.ndarray | None = None

    def _warped(self, array: np.ndarray, interpolation: int, fill: int) -> np.ndarray:
        source, target = np.array(array.shape[1::-1]), np.array(self.size[::-1])
        linear = target[:, None] * self.warp[:, :2] / source
        shift = target * self.warp[:, 2] + linear @ [0.5, 0.5] - 0.5  # OpenCV counts pixel centres.
        matrix = np.column_stack([linear, shift])
        return cv2.warpAffine(
            array, matrix, self.size[::-1], flags=interpolation, borderValue=[fill] * 3
        )

    def frame(self, frame: np.ndarray) -> np.ndarray:
        zoom = np.hypot(*self.warp[:, :2])
        # Shrinking first avoids aliasing; a plain view ends here, as in the predictor.
        frame = resize_frame(frame, np.rint(zoom[::-1] * self.size).astype(int).tolist())
        if self.colour is not None:
            frame = cv2.transform(frame, self.colour)
        if np.array_equal(self.warp, np.eye(2, 3)):
            return frame
        return self._warped(frame, cv2.INTER_LINEAR, 0)

    def mask(self, mask: np.ndarray) -> np.ndarray:
        levels = cv2.transpose(mask.T.view(np.uint8) * np.uint8(255))  # RLE decodes by columns.
        return self._warped(levels, cv2.INTER_LINEAR, 0) > 127

    def labels(self, labels: np.ndarray, outside: int) -> np.ndarray:
        return self._warped(labels, cv2.INTER_NEAREST, outside)

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        """[N, 4] corners as fractions of the frame, to fractions of the view, clipped to it."""
        corners = boxes[:, [0, 1, 2, 1, 0, 3, 2, 3]].reshape(-1, 4, 2)
        moved = corners @ self.warp[:, :2].T + self.warp[:, 2]
        return np.concatenate([moved.min(1), moved.max(1)], 1).clip(0, 1)


class Augmentation:
    """Draws views from NumPy's global generator, which the loader seeds for each sample.

    Args:
        flip: the chance of a left-right mirror image.
        scale: the least and greatest zoom; the view is placed at random.
        stretch: the greatest relative change of the aspect ratio.
        rotation: the greatest turn, in degrees. It loosens boxes that have no mask.
        colour: the greatest relative change of brightness, contrast and saturation.
        tint: the greatest relative change of each channel.
    """

    def __init__(
        self,
        flip: float = 0.5,
        scale: Sequence[float] = (1.0, 1.0),
        stretch: float = 0.0,
        rotation: float = 0.0,
        colour: float = 0.0,
        tint: float = 0.0,
    ) -> None:
        self.flip, self.scale, self.stretch, self.rotation = flip, tuple(scale), stretch, rotation
        self.colour, self.tint = colour, tint

    def __call__(self, size: tuple[int, int]) -> View:
        return View(size, self._warp(size), self._colour() if self.colour or self.tint else None)

    def _warp(self, size: tuple[int, int]) -> np.ndarray:
        uniform = np.random.uniform
        aspect = (1 + self.stretch) ** uniform(-0.5, 0.5)
        zoom = np.exp(uniform(*np.log(self.scale))) * np.array([aspect, 1 / aspect])
        centre = 0.5 + np.abs(zoom - 1) * uniform(-0.5, 0.5, 2)
        mirror = [-1 if uniform() < self.flip else 1, 1]
        angle = np.radians(uniform(-self.rotation, self.rotation))
        cos, sin, ratio = np.cos(angle), np.sin(angle), size[0] / size[1]
        linear = np.array([[cos, -sin * ratio], [sin / ratio, cos]]) * zoom * mirror
        return np.column_stack([linear, centre - linear @ [0.5, 0.5]])

    def _colour(self) -> np.ndarray:
        brightness, contrast, saturation = 1 + np.random.uniform(-self.colour, self.colour, 3)
        gains = brightness * (1 + np.random.uniform(-self.tint, self.tint, (3, 1)))
        luma = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601
        mix = saturation * np.eye(3) + (1 - saturation) * luma
        return gains * np.column_stack([contrast * mix, np.full(3, 96 * (1 - contrast))])
