"""Laparoscopy-like still scenes: organs, instrument shafts and thin threads."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ...io import rle
from ...io.files import write_json

VERSION = 1  # Raise it when the drawing changes, so that cached scenes are drawn again.
CLASSES = ["organ", "shaft", "thread"]
SIZE = (128, 192)
_COLOURS = {"organ": (205, 170, 85), "shaft": (120, 130, 145), "thread": (45, 70, 190)}
_FRAMES_PER_VIDEO = 5


def texture(rng: np.random.Generator, colour: Any, size: tuple[int, int]) -> np.ndarray:
    """float [H, W, 3]: a jittered colour under soft, blotchy light."""
    light = cv2.resize(rng.normal(1, 0.13, (6, 9)), size[::-1], interpolation=cv2.INTER_CUBIC)
    return light[..., None] * (np.array(colour) + rng.normal(0, 12, 3))


def _outline(rng: np.random.Generator, kind: str) -> np.ndarray:
    mask = np.zeros(SIZE, np.uint8)
    extent = np.array(SIZE[::-1])
    centre = rng.uniform(0.2, 0.8, 2) * extent
    angle = rng.uniform(0, 2 * np.pi)
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    if kind == "organ":
        turn = np.linspace(0, 2 * np.pi, 48)[:, None]
        radius = rng.uniform(20, 34) * (1 + 0.15 * np.sin(rng.integers(2, 5) * turn + angle))
        points = centre + radius * (1.25 * np.cos(turn) * along + np.sin(turn) * across)
        cv2.fillPoly(mask, [points.astype(np.int32)], (1,))
    else:
        steps = np.linspace(-1, 1, 32)[:, None]
        if kind == "shaft":
            points, thickness = centre + (steps + 1) * extent[0] * along, int(rng.integers(12, 20))
        else:
            wave = rng.uniform(5, 12) * np.sin(rng.uniform(2, 4) * steps + angle)
            points, thickness = centre + rng.uniform(30, 50) * steps * along + wave * across, 3
        cv2.polylines(mask, [points.astype(np.int32)], False, (1,), thickness)
    return mask > 0


def draw_scene(rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[int, np.ndarray]]]:
    """A uint8 RGB frame, and the class and visible mask of each object in it."""
    frame = texture(rng, (150, 60, 55), SIZE)
    objects: list[tuple[int, np.ndarray]] = []
    for kind in (
        ["organ"] * rng.integers(1, 3)
        + ["shaft"] * rng.integers(1, 3)
        + ["thread"] * rng.integers(0, 2)
    ):
        mask = _outline(rng, kind)
        same = [other for index, other in objects if CLASSES[index] == kind]
        if any((mask & other).any() for other in same):  # Two of a kind would fuse into one.
            continue
        frame[mask] = texture(rng, _COLOURS[kind], SIZE)[mask]
        objects = [(index, other & ~mask) for index, other in objects]
        objects.append((CLASSES.index(kind), mask))
    frame = (frame + rng.normal(0, 4, frame.shape)).clip(0, 255).astype(np.uint8)
    return frame, [(index, mask) for index, mask in objects if mask.any()]


def write_scenes(folder: Path, seed: int, count: int) -> None:
    """Writes frames/, labels/ (0 is background) and a COCO file, annotations.json."""
    rng = np.random.default_rng(seed)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for part in ("frames", "labels"):
        (folder / part).mkdir(parents=True)
    for number in range(1, count + 1):
        frame, objects = draw_scene(rng)
        video = f"scene{seed}-{(number - 1) // _FRAMES_PER_VIDEO}"
        name = f"{video}_{number:04}.png"
        labels = np.zeros(SIZE, np.uint8)
        for index, mask in objects:
            labels[mask] = index + 1
            shape = rle.encode(mask)
            annotations.append(
                {"id": len(annotations) + 1, "image_id": number, "category_id": index + 1}
                | {"segmentation": shape, "bbox": rle.bounds(shape)}
            )
        Image.fromarray(frame).save(folder / "frames" / name, compress_level=1)
        Image.fromarray(labels).save(folder / "labels" / name)
        images.append(
            {
                "id": number,
                "file_name": name,
                "video_id": video,
                "height": SIZE[0],
                "width": SIZE[1],
            }
        )
    categories = [{"id": index + 1, "name": name} for index, name in enumerate(CLASSES)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    write_json(folder / "annotations.json", content)
