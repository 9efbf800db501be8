"""One frame's queries as instances, as a label map, or as the boxes that HCT reads."""

from dataclasses import replace

import torch
from torch import Tensor
from torchvision.ops import generalized_box_iou, nms

from ...errors import UserError
from ...ops.masks import mask_boxes
from ...structures.result import FrameResult, Instance
from ..query.structures import Answers, paint
from .geometry import Geometry

STRAY_SHARE = 0.02  # A detached speck below this share of a mask stays outside its box.
# Proposals are stored well below any useful threshold, so that HCT can choose its own.
MIN_PROPOSAL_SCORE, MAX_PROPOSALS, DUPLICATE_IOU = 0.1, 12, 0.7
_CANDIDATES = 100  # Mask2Former's number of pairs of a query and a class.


def _listed(boxes: Tensor, classes: Tensor, scores: Tensor, names: list[str]) -> list[Instance]:
    rows = zip(boxes.tolist(), classes.tolist(), scores.tolist(), strict=True)
    return [Instance(box, names[index], score) for box, index, score in rows]


def instances(
    answers: Answers, geometry: Geometry, names: list[str], threshold: float, most: int
) -> FrameResult:
    """The `most` surest that reach `threshold`, in that order."""
    # A mask's score can only fall below, so the class scores already rule out most pairs.
    scores, pairs = answers.scores.flatten().topk(
        min(max(most, _CANDIDATES), answers.scores.numel())
    )
    scores, pairs = scores[scores >= threshold], pairs[scores >= threshold]
    queries, classes = pairs // len(names), pairs % len(names)
    logits = None if answers.masks is None else answers.mask_logits(queries).float()
    if logits is not None:
        inside = logits.sign().relu_()
        scores = scores * (logits.sigmoid() * inside).sum((1, 2)) / (inside.sum((1, 2)) + 1e-6)
    kept = scores.argsort(descending=True, stable=True)[:most]
    kept = kept[scores[kept] >= threshold]

    masks = None if logits is None else geometry.masks_to_frame(logits[kept])
    if answers.boxes is not None:
        boxes = geometry.boxes_to_frame(answers.boxes[queries[kept]])
    else:
        assert masks is not None
        boxes = mask_boxes(masks, STRAY_SHARE)
    found = _listed(boxes, classes[kept], scores[kept], names)
    return FrameResult(geometry.frame, instances=found, masks=masks)


def class_maps(answers: Answers) -> Tensor:
    """[classes, h, w]: each query's mask votes with the query's class probabilities."""
    return paint(answers.scores.T, answers.mask_logits().float().sigmoid())


def label_map(scores: Tensor, names: list[str]) -> FrameResult:
    """From scores [classes, H, W] at the frame's size. Each class that is found is one instance."""
    best, labels = scores.max(0)
    areas = labels.flatten().bincount()
    classes = areas.nonzero()[:, 0]
    share = best / scores.sum(0).clamp(min=1e-12)
    sureness = (labels.flatten().bincount(share.flatten().double()) / areas)[classes].float()
    masks = labels == classes[:, None, None]
    regions = _listed(mask_boxes(masks, STRAY_SHARE), classes, sureness, names)
    size = (labels.shape[0], labels.shape[1])
    return FrameResult(size, instances=regions, masks=masks, label_scores=scores)


def proposals(answers: Answers, geometry: Geometry, truth: Tensor | None) -> dict[str, Tensor]:
    """One box per confident query, with its embedding, in the columns of a proposals file.

    The `truth` boxes [N, 4], as fractions, are added with the embeddings of the nearest queries.
    """
    if answers.boxes is None:
        raise UserError("This model predicts no boxes of its own, so it cannot be HCT's detector.")
    boxes = replace(geometry, frame=(1, 1)).boxes_to_frame(answers.boxes).cpu()
    scores, classes = answers.scores.cpu().max(1)
    kept = nms(boxes, scores, DUPLICATE_IOU)[:MAX_PROPOSALS]
    kept = kept[scores[kept] >= MIN_PROPOSAL_SCORE]
    truth = boxes[:0] if truth is None else truth.float()
    queries = torch.cat([kept, generalized_box_iou(truth, boxes).nan_to_num(-1).argmax(1)])
    return {
        "boxes": torch.cat([boxes[kept], truth]),
        "scores": torch.cat([scores[kept], torch.ones(len(truth))]),
        "classes": classes[queries],
        "features": answers.embeddings.float().cpu()[queries],
        "is_truth": torch.arange(len(queries)) >= len(kept),
    }
