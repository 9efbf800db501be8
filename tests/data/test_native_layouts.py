"""Readers of data sets that are not at hand, on generated files in the described layouts."""

import json

import numpy as np
import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode
from helpers import noise, write_video
from PIL import Image

from surgscene.data.catalog import load_dataset
from surgscene.errors import UserError
from surgscene.io import rle
from surgscene.io.images import read_image, read_label_map
from surgscene.structures.tasks import SEMANTIC


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    return tmp_path


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))


def flat(*colour):
    return np.full((48, 64, len(colour)), colour, np.uint8)


def test_endoscapes_prefers_real_frames_to_links_unzipped_as_text(root):
    from surgscene.data.public.endoscapes import CLASSES

    images = [{"id": 0, "file_name": "1_25.jpg", "height": 48, "width": 64}]
    found = [
        {
            "image_id": 0,
            "category_id": 6,
            "bbox": [1, 2, 3, 4],
            "segmentation": [[1, 2, 4, 2, 4, 6]],
        }
    ]
    content = {
        "images": images,
        "annotations": found,
        "categories": [{"id": i, "name": n} for i, n in enumerate(CLASSES, 1)],
    }
    for folder in ("val", "val_seg"):
        put(root / "endoscapes" / folder / "annotation_coco.json", content)
    put(root / "endoscapes/val/1_25.jpg", noise())
    put(root / "endoscapes/val_seg/1_25.jpg", "../val/1_25.jpg")
    assert read_image(load_dataset("endoscapes_seg_val").records[0]["file_name"]).shape == (
        48,
        64,
        3,
    )
    assert load_dataset("endoscapes_bbox_val").records[0]["annotations"] == [
        {"bbox": [1, 2, 3, 4], "bbox_mode": 1, "category_id": 5}
    ]


@pytest.mark.parametrize("as_object", [False, True])
def test_endovis2018(root, as_object):
    root = root / "endovis2018"
    colours = [(0, 0, 0), (10, 200, 0), (0, 9, 250)]
    classes = [
        {"name": "x", "classid": i, "color": [*c, *[128] * as_object]}
        for i, c in enumerate(colours)
    ]
    put(
        root / "miccai_challenge_2018_release_1/labels.json",
        {"classes": classes} if as_object else classes,
    )
    for folder in ("miccai_challenge_2018_release_1/seq_1", "test_data/seq_1"):
        for number in range(3):
            put(root / folder / f"left_frames/frame00{number}.png", noise())
        put(root / folder / "labels/frame000.png", flat(*colours[1]))
        put(root / folder / "labels/frame001.png", flat(*colours[1], 128))
    put(root / "repairs/seq_1_frame001.png", flat(*colours[2]))

    train, test = load_dataset("endovis2018_train"), load_dataset("endovis2018_test")
    assert [
        [read_label_map(r)[0, 0] for r in d.labelled_for([SEMANTIC])] for d in (train, test)
    ] == [[1, 2], [1, 1]]
    assert train.videos() != test.videos() and "14 of its 15 videos are missing" in train.notes[0]
    put(root / "test_data/seq_1/labels/frame000.png", flat(1, 2, 3))
    with pytest.raises(UserError, match=r"seq_1/labels/frame000\.png .* \(1, 2, 3\)"):
        read_label_map(test.records[0])


def test_cholecseg8k(root):
    labels = flat(22, 22, 22)
    labels[0], labels[1], labels[3] = 255, 50, 0
    for video in ("video09", "video17"):
        put(root / f"cholecseg8k/{video}/{video}_00080/frame_80_endo.png", noise())
        put(root / f"cholecseg8k/{video}/{video}_00080/frame_80_endo_watershed_mask.png", labels)
    (record,) = (dataset := load_dataset("cholecseg8k_train")).records
    gallbladder = dataset.classes["semantic"].index("gallbladder")
    assert read_label_map(record)[:4, 0].tolist() == [255, 0, gallbladder, 255]
    assert "12 of its 13 videos are missing" in dataset.notes[0]
    assert load_dataset("cholecseg8k_val").videos() == ["video17"]


@pytest.mark.parametrize(
    ("instrument", "instruments"),
    [("category_id", "categories"), ("instruments", "instruments_categories")],
    ids=["the release", "as TAPIS renames it"],
)
def test_grasp(root, instrument, instruments):
    def table(first, *names):
        return [{"id": first + i, "name": name} for i, name in enumerate(names)]

    images = [
        {
            "id": n,
            "file_name": f"CASE001/{n:09}.jpg",
            "video_name": "CASE001",
            "frame_num": n,
            "height": 48,
            "width": 64,
        }
        for n in (0, 30, 60)
    ]
    long = {
        "images": images,
        "annotations": [{"image_id": n, "phases": 1, "steps": 0} for n in (0, 30, 60)],
    }
    put(
        root / "grasp/annotations/grasp_long-term_fold1.json",
        long | {"phases_categories": table(0, "a", "b"), "steps_categories": table(0, "c")},
    )
    box = {
        "id": 7,
        "image_id": 30,
        instrument: 2,
        "actions": [1, 3],
        "bbox": [1, 2, 3, 4],
        "segmentation": rle.encode(noise()[..., 0] > 99),
    }
    short = {
        "images": images[1:],
        instruments: table(1, "d", "e"),
        "actions_categories": table(1, "f", "g", "h"),
    }
    put(root / "grasp/annotations/grasp_short-term_fold1.json", short | {"annotations": [box]})
    first, second, third = load_dataset("grasp_fold1").records
    assert "annotations" not in first
    assert third["annotations"] == []
    assert first["frames_per_second"] == 30
    assert (
        second["phase"],
        second["annotations"][0]["category_id"],
        second["annotations"][0]["actions"],
    ) == (1, 1, [0, 2])
    put(
        root / "grasp/annotations/grasp_short-term_fold1.json",
        short | {"annotations": [box | {"actions": [4]}]},
    )
    with pytest.raises(UserError, match=r"Annotation 7 .* action id 4"):
        load_dataset("grasp_fold1")


def test_cholect50_without_boxes_has_only_phases_and_ids_are_checked(root):
    row = [7, 0, 1.0, -1, -1, -1, -1, 0, 0, 1.0, -1, -1, -1, -1, 2]
    put(root / "cholect50/videos/VID01/000003.png", noise())
    put(root / "cholect50/labels/VID01.json", {"annotations": {"3": [row]}})
    dataset = load_dataset("cholect50_train")
    assert list(dataset.classes) == ["phase"] and dataset.records[0]["phase"] == 2
    assert "34 of its 35 videos are missing" in dataset.notes[0]
    with pytest.raises(UserError, match=r"lacks 5 of its 5 videos.*VID08"):
        load_dataset("cholect50_val")
    boxed = [[7, 0, 1.0, 0.5, 0.5, 0.25, 0.25, verb, *row[8:]] for verb in (1, 4)]
    put(root / "cholect50/labels/VID01.json", {"annotations": {"3": boxed}})
    (instrument,) = load_dataset("cholect50_train").records[0]["annotations"]
    assert (instrument["bbox"], instrument["actions"]) == ([32, 24, 16, 12], [1, 4])
    put(root / "cholect50/labels/VID01.json", {"annotations": {"3": [[*row[:-1], 7]]}})
    with pytest.raises(UserError, match=r"VID01\.json, at second 3, has phase id 7"):
        load_dataset("cholect50_train")


def phases(name):
    dataset = load_dataset(name)
    return [dataset.classes["phase"][record["phase"]] for record in dataset.records]


def test_cholec80_maps_phases_by_name_and_extracts_once(root):
    for number in range(33, 41):
        write_video(root / f"cholec80/videos/video{number}.mp4", np.arange(55) / 25)
        rows = "".join(
            f"{n}\t{'ClippingCutting' if n < 26 else 'Preparation'}\n" for n in range(55)
        )
        put(root / f"cholec80/phase_annotations/video{number}-phase.txt", f"Frame\tPhase\n{rows}")
    assert phases("cholec80_val") == ["ClippingCutting", "ClippingCutting", "Preparation"] * 8
    frame = load_dataset("cholec80_val").records[1]["file_name"]
    assert abs(int(read_image(frame)[-1, -1, 0]) - 4 * 25) <= 2
    Image.fromarray(flat(7, 7, 7)).save(frame)
    assert read_image(load_dataset("cholec80_val").records[1]["file_name"])[0, 0, 0] == 7
    for number in (35, 37):
        (root / f"cholec80/videos/video{number}.mp4").unlink()
    with pytest.raises(UserError, match=r"lacks 2 of its 8 videos.*video35"):
        load_dataset("cholec80_val")


def test_cataract_sets(root):
    for source in ("cataract101", "cataract1k"):
        write_video(root / source / "videos/case_9.mp4", np.arange(40) / 10)
    put(root / "cataract101/phases.csv", "Phase;Meaning\n1;Incision\n2;Rhexis\n")
    put(root / "cataract101/annotations.csv", "VideoID;FrameNo;Phase\n9;5;2\n9;30;1\n")
    assert phases("cataract101_train") == ["Rhexis", "Rhexis", "Incision"]
    put(
        root / "cataract1k/annotations/case_9/case_9_annotations_phases.csv",
        "caseId,comment,frame,endFrame,sec,endSec\n9,Incision,20,80,0.5,2\n",
    )  # As in case_4863, the frames are counted at four times the video's rate.
    assert phases("cataract1k_train") == ["Idle", "Incision", "Incision", "Idle"]


def test_a_data_set_registered_with_detectron2(root):
    put(root / "case/f_3.png", noise())
    entry = {
        "file_name": str(root / "case/f_3.png"),
        "annotations": [{"bbox": [1, 2, 11, 22], "bbox_mode": BoxMode.XYXY_ABS, "category_id": 0}],
    }
    DatasetCatalog.register("my_own", lambda: [entry])
    MetadataCatalog.get("my_own").thing_classes = ["tool"]
    (record,) = load_dataset("my_own").records
    assert (record["video"], record["frame"], record["annotations"][0]["bbox"]) == (
        "case",
        3,
        [1, 2, 10, 20],
    )
    with pytest.raises(UserError, match="Did you mean my_own"):
        load_dataset("my_owm")
