"""Operations at one frame a second, in which an action can be told only from motion.

The tissue's colour gives the phase, the organ's place the step, and a disc's colour the
instrument. A disc circles clockwise, circles the other way, or rests, so that any one frame of
each action looks the same.
"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ...io.files import write_json
from .scenes import texture

VERSION = 1
SIZE = (64, 64)
SECONDS = 48
_TISSUE = {"opening": (160, 60, 55), "dissection": (110, 45, 85), "closing": (170, 110, 95)}
_ORGAN_AT = {"upper_step": (32, 10), "lower_step": (32, 54)}
_INSTRUMENTS = {"grasper": (70, 200, 220), "hook": (235, 235, 235), "clipper": (60, 210, 90)}
_TURNS = {"rest": 0.0, "wind": 0.7, "unwind": -0.7}  # Radians a second.
_RADIUS = 6
CLASSES = {
    "phase": list(_TISSUE),
    "step": list(_ORGAN_AT),
    "instrument": list(_INSTRUMENTS),
    "action": list(_TURNS),
}


def write_operations(folder: Path, seed: int, count: int) -> None:
    """Writes VIDEO/SECOND.png, and labels.json with one entry per frame."""
    rng, labels = np.random.default_rng(seed), []
    for number in range(count):
        video = f"operation{seed}-{number}"
        (folder / video).mkdir(parents=True)
        angles = rng.uniform(0, 2 * np.pi, 2)
        for second in range(SECONDS):
            if second % 24 == 0:
                # One slot on each side; a kind past the last leaves its slot empty.
                kinds = rng.integers(len(_INSTRUMENTS) + 1, size=2)
                actions = rng.integers(len(_TURNS), size=2)
            if second % 8 == 0:
                phase, step = second * len(_TISSUE) // SECONDS, int(rng.integers(len(_ORGAN_AT)))
                tissue = texture(rng, list(_TISSUE.values())[phase], SIZE)
                cv2.ellipse(
                    tissue, list(_ORGAN_AT.values())[step], (14, 7), 0, 0, 360, (205, 170, 85), -1
                )
            frame, objects = tissue.copy(), []
            angles += np.array(list(_TURNS.values()))[actions]
            for side, kind, action, angle in zip((16, 48), kinds, actions, angles, strict=True):
                if kind < len(_INSTRUMENTS):
                    x, y = round(side + 8 * np.cos(angle)), round(32 + 12 * np.sin(angle))
                    cv2.circle(frame, (x, y), _RADIUS, list(_INSTRUMENTS.values())[kind], -1)
                    box = [x - _RADIUS, y - _RADIUS, 2 * _RADIUS + 1, 2 * _RADIUS + 1]
                    objects.append({"box": box, "instrument": int(kind), "action": int(action)})
            frame = (frame + rng.normal(0, 3, frame.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(frame).save(folder / video / f"{second:06}.png", compress_level=1)
            # A motion shows only once it has lasted a while; until then boxes are unlabelled.
            boxes = {"objects": objects} if second % 24 >= 3 else {}
            labels.append({"video": video, "second": second, "phase": phase, "step": step} | boxes)
    write_json(folder / "labels.json", labels)
