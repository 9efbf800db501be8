"""COCO box and mask AP. pycocotools matches; the sums are ours, so that they can be resampled."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ..io import rle
from ..structures.result import FrameResult
from ..structures.tasks import Record
from .precision import average_precision
from .resampling import Metrics, Resamples, known_mean


def coco_metrics(
    records: Sequence[Record],
    results: Sequence[FrameResult],
    names: list[str],
    kind: str,
    resamples: Resamples,
) -> Metrics:
    """`kind` is "bbox" or "segm"."""
    index = {name: position for position, name in enumerate(names)}
    truth: list[list[Any]] = [
        [(a["category_id"], a["bbox"], a.get("segmentation"), 1) for a in r["annotations"]]
        for r in records
    ]
    found: list[list[Any]] = [
        [(index[i.label], rle.extent(i.box), i.mask, i.score) for i in result.found]
        for result in results
    ]
    if kind == "segm":
        # Where an object has no mask, a mask of its class is neither right nor wrong.
        unknown = [{category for category, _, mask, _ in frame if mask is None} for frame in truth]
        truth, found = (
            [
                [o for o in frame if o[0] not in left]
                for frame, left in zip(side, unknown, strict=True)
            ]
            for side in (truth, found)
        )
    with contextlib.redirect_stdout(io.StringIO()):
        matcher = COCOeval(
            _as_coco(records, truth, len(names), kind),
            _as_coco(records, found, len(names), kind),
            kind,
        )
        matcher.params.areaRng, matcher.params.maxDets = [[0, np.inf]], [100]
        matcher.evaluate()

    thresholds = len(matcher.params.iouThrs)
    precision = np.full((len(resamples.weights), len(names), thresholds), np.nan)
    for category in range(len(names)):
        entries = [e for e in matcher.evalImgs if e and e["category_id"] == category]
        if not entries:
            continue
        images = np.array([entry["image_id"] for entry in entries])
        frames = np.repeat(images, [len(entry["dtIds"]) for entry in entries])
        scores = np.concatenate([entry["dtScores"] for entry in entries])
        hits = np.concatenate([entry["dtMatches"] for entry in entries], 1) > 0
        positives = resamples.total(np.array([len(entry["gtIds"]) for entry in entries]), images)
        for level, hit in enumerate(hits):
            precision[:, category, level] = average_precision(
                scores, hit, frames, positives, resamples, "coco"
            )
    return {
        "AP": known_mean(precision.mean(2)),
        "AP50": known_mean(precision[..., 0]),
        "AP75": known_mean(precision[..., 5]),
        "class_AP": precision.mean(2),
    }


def instance_confusions(
    records: Sequence[Record], results: Sequence[FrameResult], names: list[str], kind: str
) -> np.ndarray:
    """[frames, true, predicted] counts at score 0.5 and IoU 0.5. The last class is "nothing"."""
    confusions = np.zeros((len(records), len(names) + 1, len(names) + 1), np.int32)
    for confusion, record, result in zip(confusions, records, results, strict=True):
        found = sorted((i for i in result.found if i.score >= 0.5), key=lambda i: -i.score)
        free = list(record["annotations"])
        by_mask = kind == "segm" and all("segmentation" in true for true in free)
        for item in found:
            shape = item.mask if by_mask else rle.extent(item.box)
            shapes = [true["segmentation" if by_mask else "bbox"] for true in free]
            iou = coco_mask.iou([shape], shapes, [0] * len(free))[0] if free else np.zeros(1)
            true_class = free.pop(iou.argmax())["category_id"] if iou.max() >= 0.5 else -1
            confusion[true_class, names.index(item.label)] += 1
        for missed in free:
            confusion[missed["category_id"], -1] += 1
    return confusions


def _as_coco(records: Sequence[Record], objects: list[list[Any]], classes: int, kind: str) -> COCO:
    annotations: list[dict[str, Any]] = []
    for image, frame_objects in enumerate(objects):
        for category, box, mask, score in frame_objects:
            annotations.append(
                # Ids count from 1, because pycocotools takes a match with id 0 for none.
                {"id": len(annotations) + 1, "image_id": image, "category_id": category}
                | {"bbox": box, "segmentation": mask, "score": score, "iscrowd": 0}
                | {"area": rle.area(mask) if kind == "segm" else abs(box[2] * box[3])}
            )
    coco = COCO()
    coco.dataset = {
        "images": [
            {"id": i, "height": r["height"], "width": r["width"]} for i, r in enumerate(records)
        ],
        "categories": [{"id": category} for category in range(classes)],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
