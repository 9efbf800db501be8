"""From a detector, or from TAPIR's published features, to a folder of proposals."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.ops import box_iou

from ..data.inputs import frame_input
from ..data.mapper import box_fractions
from ..data.proposals import FrameProposals, ProposalFolder
from ..data.public import psi_ava
from ..errors import UserError
from ..io.checkpoint_file import read_checkpoint
from ..io.files import PathLike, reading
from ..io.images import read_frame
from ..io.progress import track
from ..io.tensor_file import fingerprint
from ..modeling.model_file import find_model, read_model, restored, save_model
from ..runtime.inference import Inference
from ..structures.dataset import Dataset
from ..structures.tasks import Record

logger = logging.getLogger(__name__)

_SAVE_EVERY = 2000  # Frames; what an interruption can cost.
_TAPIR_CONFIDENCE = 0.75


def propose(
    detector: PathLike,
    dataset: Dataset,
    output: PathLike,
    device: torch.device,
    mixed_precision: bool = True,
) -> None:
    """Does the frames that the folder lacks, and keeps a copy of the detector in it."""
    path, folder = find_model(detector), ProposalFolder(output)
    header, state = read_model(path)
    model = restored(header["model"], state, path)
    if not hasattr(model, "propose"):
        raise UserError(f"{detector} is not a query detector. Train one with psi_ava/detector.")
    identity = fingerprint(state)
    folder.detector(identity)
    save_model(folder.detector_file, header["model"], state)
    inference = Inference(model, device, mixed_precision, in_place=True)
    write_proposals(inference, model, identity, dataset, folder)


def write_proposals(
    inference: Inference, detector: Any, identity: str, dataset: Dataset, folder: ProposalFolder
) -> None:
    for video, records in _by_video(dataset).items():
        frames = dict(folder.read(video))
        missing = [record for record in records if record["frame"] not in frames]
        for done, record in enumerate(track(missing, f"Detecting in {video}"), 1):
            truth = torch.from_numpy(box_fractions(record)) if "annotations" in record else None
            item = frame_input(read_frame(record), detector.input_size)
            frames[record["frame"]] = inference.run(detector.propose, item, truth)
            if done % _SAVE_EVERY == 0 or done == len(missing):
                folder.write(video, frames, identity)
        logger.info("%s: %d frames, %d of them new.", video, len(records), len(missing))


def import_tapir(files: list[Path], dataset: Dataset, output: PathLike) -> None:
    """TAPIR has features for keyframes only, so every other frame gets no box."""
    features: dict[tuple[str, int], dict[str, Any]] = defaultdict(dict)
    for path in files:
        content = read_checkpoint(path)
        with reading(path, "TAPIR's box features"):
            for entry in content["features"]:
                name = Path(entry["file_name"])
                for boxes in (
                    entry["bboxes"] if isinstance(entry["bboxes"], list) else [entry["bboxes"]]
                ):
                    features[name.parent.name, int(name.stem)] |= boxes
    detections = psi_ava.tapir_detections(dataset.name, _TAPIR_CONFIDENCE)
    folder, identity = ProposalFolder(output), f"tapir-{dataset.name.split('_')[2]}"
    folder.detector(identity)
    width = len(next(iter(next(boxes for boxes in features.values() if boxes).values())))
    for video, records in _by_video(dataset).items():
        new = {
            r["frame"]: _tapir_frame(
                r, detections[video, r["frame"]], features[video, r["frame"]], width
            )
            for r in records
        }
        folder.write(video, folder.read(video) | new, identity)


def _tapir_frame(
    record: Record, detected: list[list[float]], features: dict[str, Any], width: int
) -> FrameProposals:
    found = torch.tensor(detected).view(-1, 5)
    truth = (
        torch.from_numpy(box_fractions(record)).float()
        if "annotations" in record
        else found[:0, :4]
    )
    boxes = torch.cat([found[:, :4], truth])
    # The keys are rounded coordinates. A last, empty box keeps the search from being empty.
    keys = torch.tensor([[float(x) for x in key.split()] for key in features] + [[0.0] * 4])
    iou, nearest = box_iou(boxes.clamp(0, 1), keys.clamp(0, 1)).nan_to_num().max(1)
    kept = iou > 0.95
    if not kept[: len(found)].all():
        raise UserError(
            f"The features lack a detected box of {record['video']} frame {record['frame']}."
        )
    table = torch.from_numpy(
        np.array([np.asarray(row) for row in features.values()], np.float32).reshape(-1, width)
    )
    return {
        "boxes": boxes[kept],
        "scores": torch.cat([found[:, 4], torch.ones(len(truth))])[kept],
        "classes": torch.zeros(
            int(kept.sum()), dtype=torch.int64
        ),  # TAPIR's are copied from the truth.
        "features": table[nearest[kept]],
        "is_truth": (torch.arange(len(boxes)) >= len(found))[kept],
    }


def _by_video(dataset: Dataset) -> dict[str, list[Record]]:
    videos: dict[str, dict[int, Record]] = defaultdict(dict)
    for record in dataset.records:
        other = videos[record["video"]].setdefault(record["frame"], record)
        if other["file_name"] != record["file_name"]:  # One would get the other's boxes.
            raise UserError(
                f"{other['file_name']} and {record['file_name']} are both frame {record['frame']} "
                f"of {record['video']}. Give each video a folder or a video_id of its own."
            )
    return {video: list(frames.values()) for video, frames in videos.items()}
