from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from surgscene.data.augmentation import Augmentation
from surgscene.data.catalog import load_dataset
from surgscene.data.clips import clip_files
from surgscene.data.loader import TrainLoader
from surgscene.data.mapper import FrameMapper
from surgscene.data.pasting import Pasting
from surgscene.data.records import annotation, frame_record
from surgscene.errors import UserError
from surgscene.io import rle
from surgscene.ops.masks import mask_boxes


@given(st.integers(0, 2**31), st.integers(40, 200), st.integers(40, 200), st.booleans())
def test_frames_masks_labels_and_boxes_move_together(seed, height, width, turned):
    np.random.seed(seed)
    view = Augmentation(scale=(0.7, 1.3), stretch=0.3, rotation=30 * turned)((64, 96))
    mask = np.zeros((height, width), bool)
    mask[height // 3 : 2 * height // 3, width // 4 : width // 2] = True
    moved = view.mask(mask)
    for other in (
        view.frame(np.dstack([mask] * 3).astype(np.uint8) * 255)[..., 0] > 127,
        view.labels(mask.astype(np.uint8), 0) > 0,
    ):
        assert (moved & other).sum() / (moved | other).sum() > 0.9
    box = view.boxes(mask_boxes(torch.from_numpy(mask)[None]).numpy() / ([width, height] * 2)) * [
        96,
        64,
        96,
        64,
    ]
    assert np.abs(box - mask_boxes(torch.from_numpy(moved)).numpy()).max() < 2.5


def test_a_crop_that_removes_the_only_object_leaves_empty_labels(tmp_path):
    Image.fromarray(noise()).save(tmp_path / "a.png")
    mask = np.zeros((48, 64), bool)
    mask[0, 0] = True
    record = frame_record(tmp_path / "a.png", "v", 0, (48, 64))
    record["annotations"] = [annotation([0, 0, 1, 1], 0, segmentation=rle.encode(mask))]
    np.random.seed(0)
    assert FrameMapper((32, 32), Augmentation(scale=(4, 4)))(record)[
        "instances"
    ].gt_masks.tensor.shape == (0, 32, 32)


def test_pasted_objects_cover_what_was_there():
    dataset = load_dataset("generated_scenes_val")
    record = next(
        r for r in dataset.records if all(item["category_id"] != 2 for item in r["annotations"])
    )
    np.random.seed(0)
    item = FrameMapper((128, 192), Augmentation(), Pasting(dataset, ["thread"], chance=1))(record)
    masks = item["instances"].gt_masks.tensor
    assert item["instances"].gt_classes[-1] == 2 and masks.sum(0).max() == 1
    red, _, blue = item["image"][:, masks[-1]].float().mean(1)
    assert blue > red  # Threads are the only blue thing.


def test_a_batch_depends_only_on_the_seed_and_its_number():
    loader = TrainLoader(
        load_dataset("generated_scenes_val"), lambda r: (r["frame"], np.random.rand()), 8
    )
    whole = list(islice(loader.batches(seed=3, start=0), 12))
    assert list(islice(loader.batches(seed=3, start=7), 5)) == whole[7:]
    assert sorted(frame for batch in whole[:5] for frame, _ in batch) == list(range(1, 41))
    assert next(loader.batches(seed=4, start=0)) != whole[0]


def test_clips_are_causal_and_cope_with_missing_frames(tmp_path):
    for name in ("000", "001", "004", "004 (1)", "005", "020", "022", "023"):
        (tmp_path / f"{name}.jpg").touch()

    def clip(second, lookahead=0):
        record = frame_record(tmp_path / f"{second:03}.jpg", "v", second, (1, 1))
        return [int(Path(path).stem) for path in clip_files(record, 4, lookahead)]

    assert [clip(1), clip(5), clip(22)] == [[0, 0, 0, 1], [4, 4, 4, 5], [20, 20, 20, 22]]
    assert [clip(0, lookahead=2), clip(23, lookahead=2)] == [[0, 0, 1, 1], [22, 23, 23, 23]]
    with pytest.raises(UserError, match=r"009\.jpg"):
        clip(9)
