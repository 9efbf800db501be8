"""The smallest folders that have the layouts of the data sets which the manual names."""

import json
from itertools import count

import torch
from helpers import noise
from PIL import Image

from surgscene.data.public import endoscapes, psi_ava

_seeds = count()


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def _picture(path, size=(48, 64)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(seed=next(_seeds))).resize(size[::-1]).save(path)


def write_endoscapes(root):
    for video, split in enumerate(("train", "val", "test")):
        names = [f"{video}_{frame}.jpg" for frame in (0, 25)]
        for name in names:
            _picture(root / split / name)
        content = {
            "categories": [{"id": i, "name": name} for i, name in enumerate(endoscapes.CLASSES, 1)],
            "images": [
                {"id": i, "file_name": n, "height": 48, "width": 64} for i, n in enumerate(names)
            ],
            "annotations": [
                {"image_id": 0, "category_id": 6, "segmentation": [[4, 4, 40, 4, 40, 40]]}
            ],
        }
        _write(root / f"{split}_seg/annotation_coco.json", content)


def write_cholect50(root):
    row = [7, 0, 1.0, 0.25, 0.25, 0.5, 0.5, 1, 0, 1.0, -1, -1, -1, -1, 2]
    for video in ("VID68", "VID73"):
        for second in range(2):
            _picture(root / f"videos/{video}/{second:06}.png")
        _write(root / f"labels/{video}.json", {"annotations": {"0": [row], "1": [row]}})


def write_psi_ava(root, features):
    """TAPIR's box features go under `features`."""
    for split, case in (("train", "CASE001"), ("val", "CASE002")):
        names = [f"{case}/{second:05}.jpg" for second in range(4)]
        for name in names:
            _picture(root / "psi_ava/keyframes" / name, psi_ava.SIZE)
        rows = [
            f"{case},{second},0,0.1,0.1,0.5,0.5,1,-1,-1,2,{second % 2},1" for second in range(4)
        ]
        for release in ("psi-ava", "psi-ava_extended"):
            _write(
                psi_ava.label_folder(root, 1, release) / f"annotations/{split}.csv", "\n".join(rows)
            )
        labels = psi_ava.label_folder(root, 1)
        _write(labels / f"annotations/{split}_preds.csv", "\n".join(f"{row},0.9" for row in rows))
        _write(
            labels / f"coco_anns/{split}_coco_anns_v3_35s.json",
            {"images": [{"file_name": n} for n in names]},
        )
        entries = [{"file_name": n, "bboxes": [{"0.1 0.1 0.5 0.5": [0.0] * 256}]} for n in names]
        (features / split).mkdir()
        torch.save({"features": entries}, features / split / "box_features.pth")
