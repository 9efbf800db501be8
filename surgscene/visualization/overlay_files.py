"""Writing overlays. Only pixels are written, so none of a source's audio or metadata gets out."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from ..io.files import atomic_write
from ..io.images import resize_frame
from ..io.video import Frame

_TIME_BASE = Fraction(1, 1000)


def picture_name(image: str) -> str:
    """An image's name in the output: its own, if browsers show that kind of file."""
    return image if image.lower().endswith((".jpg", ".jpeg", ".png")) else f"{image}.png"


def write_picture(path: Path, picture: np.ndarray) -> None:
    kind = "PNG" if path.suffix.lower() == ".png" else "JPEG"
    with atomic_write(path) as partial:
        Image.fromarray(picture).save(partial, kind, quality=93, compress_level=1)


def overlay_path(video: str, image: str | None = None) -> Path:
    """Relative to the output folder."""
    return Path("overlays", f"{video}.mp4" if image is None else f"{video}/{picture_name(image)}")


class OverlayWriter:
    """An image per image, or one H.264 video whose frames keep their times."""

    def __init__(self, folder: Path, video: str) -> None:
        self.folder, self.video = folder, video
        self.container: Any = None
        self.last_stamp = -1

    def write(self, frame: Frame, picture: np.ndarray, rate: float) -> None:
        if frame.time is None:
            write_picture(self.folder / overlay_path(self.video, frame.file), picture)
            return
        height, width = picture.shape[0], max(1, round(picture.shape[1] * frame.pixel_aspect))
        if self.container is None:
            self._open((height, width), rate)
        encoded = av.VideoFrame.from_ndarray(self._fitted(picture, height, width), "rgb24")
        self.last_stamp = max(self.last_stamp + 1, round(frame.time / _TIME_BASE))
        encoded.pts, encoded.time_base = self.last_stamp, _TIME_BASE
        self.container.mux(self.stream.encode(encoded))

    def _fitted(self, picture: np.ndarray, height: int, width: int) -> np.ndarray:
        """In the shape of `height` by `width`, within the video's size, which cannot change."""
        scale = min(self.size[0] / height, self.size[1] / width)
        size = [max(1, round(scale * side)) for side in (height, width)]
        if list(picture.shape[:2]) != size:
            picture = resize_frame(picture, size)
        spare = [self.stream.height - size[0], self.stream.width - size[1]]
        margins = [(side // 2, side - side // 2) for side in spare]
        return np.pad(picture, [*margins, (0, 0)], "edge" if max(spare) < 2 else "constant")

    def _open(self, size: tuple[int, int], rate: float) -> None:
        self.size = size
        path = self.folder / overlay_path(self.video)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.container = av.open(
            f"file:{path}", "w", "mp4", container_options={"movflags": "+faststart"}
        )
        options = {"preset": "superfast", "crf": "23", "g": str(max(1, round(2 * rate))), "bf": "0"}
        self.stream = self.container.add_stream(
            "libx264", max(Fraction(rate).limit_denominator(1001), Fraction(1, 1001)), options
        )
        # H.264's colour planes need even sides.
        self.stream.height, self.stream.width = (side + side % 2 for side in size)
        self.stream.pix_fmt, self.stream.codec_context.time_base = "yuv420p", _TIME_BASE
        self.stream.codec_context.colorspace = 6  # BT.601, which the conversion from RGB uses.

    def close(self) -> None:
        if self.container is not None:
            self.container.mux(self.stream.encode())
            self.container.close()
