"""Reading frames and label maps, and the one resize that every model's input goes through."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..errors import UserError
from ..structures.tasks import Record
from .files import PathLike, reading

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
MAX_PIXELS = 8192 * 8192  # Twice an 8K frame.
_ORIENTATION = 0x0112  # EXIF; values from 5 up exchange height and width.


@contextmanager
def _open(path: PathLike) -> Iterator[Image.Image]:
    with reading(path, "an image"):
        try:
            image = Image.open(path)
        except Image.DecompressionBombError as error:
            raise UserError(f"{path} is above the limit of {MAX_PIXELS:,} pixels.") from error
        except Image.UnidentifiedImageError as error:
            size = Path(path).stat().st_size
            cause = (
                " It may be a symbolic link that was unzipped as text." if 0 < size < 256 else ""
            )
            raise UserError(f"{path} is not an image ({size} bytes).{cause}") from error
        with image:
            check_size(path, image.height, image.width)
            yield image


def check_size(source: object, height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise UserError(
            f"{source} is {width}x{height}; a frame has from 1 to {MAX_PIXELS:,} pixels."
        )


def image_size(path: PathLike) -> tuple[int, int]:
    """Height and width when upright, from the header alone."""
    with _open(path) as image:
        # PNG decodes all its pixels to look for an EXIF chunk that its header did not hold.
        tagged = image.format != "PNG" or "exif" in image.info
        turned = tagged and image.getexif().get(_ORIENTATION, 1) >= 5
        return image.size if turned else (image.height, image.width)


def read_image(path: PathLike, at_least: Sequence[int] | None = None) -> np.ndarray:
    """Upright uint8 RGB [H, W, 3]. A JPEG may be decoded faster at a size of `at_least`."""
    with _open(path) as image:
        if at_least:
            image.draft("RGB", (at_least[1], at_least[0]))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # Pillow's own conversion would clip 16 bits to white.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def read_frame(record: Record) -> np.ndarray:
    frame = read_image(record["file_name"])
    if frame.shape[:2] != (record["height"], record["width"]):
        raise UserError(
            f"{record['file_name']} is {frame.shape[1]}x{frame.shape[0]}, but its labels are for "
            f"{record['width']}x{record['height']}."
        )
    return frame


def resize_frame(frame: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Stretches to (height, width), averaging where it shrinks so that nothing aliases."""
    height, width = size
    while frame.shape[0] >= 2 * height and frame.shape[1] >= 2 * width:
        half = (frame.shape[1] // 2, frame.shape[0] // 2)
        frame = cv2.resize(frame, half, interpolation=cv2.INTER_AREA)
    shrinks = frame.shape[0] > 2 * height or frame.shape[1] > 2 * width
    return cv2.resize(
        frame, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    )


def read_label_values(path: PathLike) -> np.ndarray:
    """int32 [H, W] codes: see `label_code`. A palette image gives its indices."""
    with _open(path) as image:
        if image.mode == "LA":
            image = image.getchannel("L")
        values = np.asarray(image).astype(np.int32)
    if values.ndim == 2:
        return values
    red, green, blue = values[..., 0], values[..., 1], values[..., 2]
    return np.where((red == green) & (green == blue), red, 1 << 24 | red << 16 | green << 8 | blue)


def label_code(colour: Sequence[int]) -> int:
    """One integer for a label image's colour; a grey is its own value, in one channel or three."""
    red, green, blue = colour[:3]
    return red if red == green == blue else 1 << 24 | red << 16 | green << 8 | blue


def describe_code(code: int) -> str:
    return f"({code >> 16 & 255}, {code >> 8 & 255}, {code & 255})" if code >> 24 else str(code)


def read_label_map(record: Record) -> np.ndarray:
    """uint8 [H, W] class indices, through the record's `palette` from code to class."""
    path = record["sem_seg_file_name"]
    values = read_label_values(path)
    if values.shape != (record["height"], record["width"]):
        raise UserError(
            f"{path} is {values.shape[1]}x{values.shape[0]}, but its frame is "
            f"{record['width']}x{record['height']}."
        )
    codes, classes = np.array(sorted(record["palette"].items()), np.int32).T
    slots = np.searchsorted(codes, values).clip(max=len(codes) - 1)
    unknown = codes[slots] != values
    if unknown.any():
        raise UserError(
            f"{path} has the unknown label value {describe_code(int(values[unknown][0]))}."
        )
    return classes.astype(np.uint8)[slots]


def trailing_number(path: PathLike) -> int | None:
    """The last number in a file's name, which is taken for its frame number."""
    numbers = re.findall(r"[0-9]+", Path(path).stem)
    return int(numbers[-1]) if numbers else None


def natural_order(path: PathLike) -> list[tuple[int, str]]:
    """A sort key under which frame_9 comes before frame_10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [(int(part), "") if index % 2 else (0, part) for index, part in enumerate(parts)]


def list_files(folder: Path, suffixes: set[str] | None = None) -> list[Path]:
    """In natural order, through subfolders, without the hidden files that systems leave."""
    found = [
        path
        for path in folder.rglob("*")
        if (suffixes is None or path.suffix.lower() in suffixes)
        and not path.is_dir()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
    return sorted(found, key=natural_order)
