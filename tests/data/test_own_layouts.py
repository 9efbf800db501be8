import json
import shutil

import numpy as np
import pytest
from helpers import BRIEF, TINY_RT, cli, cli_json, noise, refused, succeed, write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from surgscene import Predictor
from surgscene.data.own import read_folder
from surgscene.data.own.splits import split_videos
from surgscene.data.tables import parse_seconds
from surgscene.errors import UserError
from surgscene.io import rle
from surgscene.io.images import read_label_map

SQUARE = [10, 10, 30, 10, 30, 30, 10, 30]
NAMES = [f"case{video}_{frame}.png" for video in "ABCDE" for frame in (1, 2)]
QUICK = ["--config", "generated/tafe_tiny", *BRIEF[:-2]]


def frames(folder, names=NAMES):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(seed=seed)).save(folder / name)


def ring():
    mask = np.zeros((48, 64), bool)
    mask[4:24, 40:60], mask[10:18, 46:54] = True, False
    return mask


def coco(folder, names=NAMES, file="annotations/instances_default.json", change=lambda _: None):
    """As CVAT writes it, less info and area: a polygon, and a brush mask marked as a crowd."""
    brush = {"size": [48, 64], "counts": rle.run_lengths(rle.encode(ring())["counts"]).tolist()}
    shapes = [
        {"category_id": 0, "segmentation": [SQUARE]},
        {"category_id": 7, "segmentation": brush, "iscrowd": 1},
    ]
    content = {
        "categories": [
            {"id": 7, "name": "=tool $x$"},
            {"id": 0, "name": "<b>liver"},
            {"id": 3, "name": "gauze"},
        ],
        "images": [
            {"id": i, "file_name": name, "height": 48, "width": 64} for i, name in enumerate(names)
        ],
        "annotations": [
            {"id": 2 * i + k, "image_id": i} | shape
            for i in range(len(names))
            for k, shape in enumerate(shapes)
        ],
    }
    change(content)
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_text(json.dumps(content), encoding="utf-8-sig")


@pytest.fixture
def cvat(tmp_path):
    frames(tmp_path / "data/images/default")
    coco(tmp_path / "data")
    return tmp_path / "data"


def test_a_cvat_export(cvat):
    dataset = read_folder(cvat)
    assert dataset.classes == {"instances": ["<b>liver", "gauze", "=tool $x$"]}
    assert dataset.videos() == [f"case{video}" for video in "ABCDE"]
    polygon, brush = dataset.records[0]["annotations"]
    assert polygon["bbox"] == [10, 10, 20, 20]
    assert np.array_equal(rle.decode(brush["segmentation"]), ring())


@pytest.mark.parametrize(("folder", "video"), [("case1/", "case1"), ("", "data")])
def test_numbered_frames_of_one_video_take_their_folders_name(tmp_path, folder, video):
    names = [f"{folder}000000.png", f"{folder}000050.png"]
    frames(tmp_path / "data/images/default", names)
    coco(tmp_path / "data", names)
    assert read_folder(tmp_path / "data").videos() == [video]


def test_a_label_studio_export_names_frames_by_paths_of_another_machine(tmp_path):
    frames(tmp_path / "images", ["0a1b2c3d-op1_005.png", "ffee0011-op1_009.png"])
    coco(
        tmp_path,
        ["..\\media\\upload\\3\\0a1b2c3d-op1_005.png", "/data/upload/3/ffee0011-op1_009.png"],
        "result.json",
    )
    assert [(r["video"], r["frame"]) for r in read_folder(tmp_path).records] == [
        ("op1", 5),
        ("op1", 9),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda c: c["annotations"][3].update(segmentation={"size": [48, 64], "counts": [5, 5]}),
            "Annotation 3 .* caseA_2.png.* sum to 10",
        ),
        (
            lambda c: c["annotations"][3].update(segmentation={"size": [48, 64], "counts": "55"}),
            "sum to 10",
        ),
        (lambda c: c["annotations"][0].update(category_id=5), "unknown category_id 5"),
        (lambda c: c["images"][1].update(id=0), "same id"),
        (lambda c: c["images"][1].update(file_name=NAMES[0]), "more than one set of labels"),
        (lambda c: c.pop("categories"), "no 'categories'"),
    ],
)
def test_a_broken_coco_file_is_refused_by_name(cvat, change, cause):
    coco(cvat, change=change)
    with pytest.raises(UserError, match=cause):
        read_folder(cvat)


def test_labelme_groups_shapes_and_finds_frames_apart(tmp_path):
    frames(tmp_path / "frames", ["a/1.png", "b/1.png"])
    shapes = [
        {"label": "tool", "group_id": 1, "shape_type": "rectangle", "points": [[10, 10], [0, 0]]},
        {
            "label": "tool",
            "group_id": 1,
            "shape_type": "polygon",
            "points": np.reshape(SQUARE, (4, 2)).tolist(),
        },
        {
            "label": "Tool ",
            "group_id": None,
            "shape_type": "circle",
            "points": [[50, 20], [50, 30]],
        },
        {"label": "tip", "group_id": None, "shape_type": "point", "points": [[1, 1]]},
    ]
    for video in "ab":
        (tmp_path / "json" / video).mkdir(parents=True)
        (tmp_path / "json" / video / "1.json").write_text(
            json.dumps({"shapes": shapes, "imagePath": f"..\\..\\frames\\{video}\\1.png"})
        )
    dataset = read_folder(tmp_path)
    assert dataset.videos() == ["a", "b"] and dataset.classes == {"instances": ["tool"]}
    assert [rle.area(item["segmentation"]) for item in dataset.records[1]["annotations"]] == [
        500,
        pytest.approx(314, abs=5),
    ]
    (tmp_path / "json/b/1.json").write_text("")
    with pytest.raises(UserError, match=r"b/1\.json cannot be read"):
        read_folder(tmp_path)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("pattern", ["masks/{}.png", "images/{}_mask.png", "labels/{}_gt.png"])
def test_mask_folders(tmp_path, mode, pattern):
    frames(tmp_path / "images", ["v_1.jpg", "v_12.jpg"])
    (tmp_path / pattern).parent.mkdir(exist_ok=True)
    for stem, value in (("v_1", 100), ("v_12", 200)):
        Image.fromarray(ring().astype(np.uint8) * value).convert(mode).save(
            tmp_path / pattern.format(stem)
        )
    dataset = read_folder(tmp_path)
    assert dataset.classes == {"semantic": ["background", "value 100", "value 200"]}
    assert [read_label_map(record).sum() for record in dataset.records] == [336, 2 * 336]
    (tmp_path / "classes.csv").write_text("Value;Name\n0;background\n100;ignore\n#c8c8c8;tool\n")
    assert [read_label_map(record).max() for record in read_folder(tmp_path).records] == [255, 1]


def test_a_folder_that_reads_in_two_ways_names_both(cvat, capsys, tmp_path):
    (cvat / "masks/default").mkdir(parents=True)
    Image.fromarray(ring()).save(cvat / "masks/default" / NAMES[0])
    refused(capsys, cli("check", "--data", cvat), "--layout coco or --layout masks")
    succeed("check", "--data", cvat, "--layout", "masks", "-o", tmp_path / "out")


def test_folds_hold_out_each_video_once(cvat):
    splits = [split_videos(read_folder(cvat), 3, fold) for fold in (1, 2, 3)]
    assert sorted(video for split in splits for video in split["val"]) == read_folder(cvat).videos()
    assert all(
        len({*s["train"], *s["val"]}) == len(s["train"]) + len(s["val"]) == 5 for s in splits
    )


def test_check_finds_each_kind_of_fault_and_training_stops_on_them(tmp_path, capsys):
    data = tmp_path / "data"
    frames(data / "images")
    coco(data, NAMES[:5], "train.json")
    coco(data, NAMES[5:], "val.json")
    (data / "images" / NAMES[0]).unlink()
    (data / "images" / NAMES[1]).write_bytes(b"")
    Image.fromarray(noise(10, 10)).save(data / "images" / NAMES[2])
    shutil.copy(data / "images" / NAMES[3], data / "images" / NAMES[9])
    assert cli("check", "--data", data, "--json", "-o", tmp_path / "out") == 1
    report = json.loads(capsys.readouterr().out)
    found = [*report["errors"], *report["leaks"], report["warnings"][0]]
    causes = [
        "does not exist",
        "not an image",
        "is 10x10",
        "share videos: caseC",
        "1 identical frames",
        "gauze",
    ]
    assert all(cause in message for cause, message in zip(causes, found, strict=True))
    assert report["counts"]["val"]["classes"]["instances"]["<b>liver"] == 5
    assert (tmp_path / "out/contact_sheet_val.jpg").exists()
    refused(capsys, cli("train", "--data", data, "-o", tmp_path / "run", *QUICK), NAMES[0])


def test_from_own_labels_to_a_model_its_scores_and_corrected_labels(cvat, tmp_path, capsys):
    run = tmp_path / "run"
    succeed("train", "--data", cvat, "-o", run, *QUICK)
    split = json.loads((run / "split.json").read_text())
    assert (len(split["train"]), len(split["val"])) == (4, 1)
    assert Predictor(run).classes == read_folder(cvat).classes["instances"]
    refused(
        capsys,
        cli("train", "--data", cvat, "-o", run, *QUICK, "--resume", "--fold", 2),
        "split.json",
    )

    evaluated = cli_json(
        capsys, "evaluate", "--model", run, "--data", cvat, "-o", tmp_path / "scores"
    )
    assert len((tmp_path / "scores/predictions.jsonl").read_text().splitlines()) == 2
    assert cli_json(capsys, "score", tmp_path / "scores", "--data", cvat) == evaluated
    tables = {
        end: (tmp_path / f"scores/tables/segm_classes.{end}").read_text()
        for end in ("csv", "md", "tex")
    }
    assert "'=tool" in tables["csv"] and r"\<b\>liver" in tables["md"] and r"\$x\$" in tables["tex"]
    assert {"worst_frames.jpg", "segm_confusion.png"} <= {
        path.name for path in (tmp_path / "scores").iterdir()
    }

    succeed(
        "predict",
        cvat / "images",
        "--model",
        run,
        "--threshold",
        0,
        "--coco",
        "-o",
        tmp_path / "out",
    )
    assert (
        cli_json(capsys, "score", tmp_path / "out", "--data", cvat, "--split", "val")["segm"]
        == evaluated["segm"]
    )


def test_exported_predictions_read_back_as_labels(cvat, segmenter, tmp_path, capsys):
    out = tmp_path / "out"
    succeed("predict", cvat / "images", "--model", segmenter, "--threshold", 0, "--coco", "-o", out)
    exported = json.loads((out / "coco/annotations/instances_default.json").read_text())
    assert min(shape["area"] for shape in exported["annotations"]) > 0
    assert cli_json(capsys, "score", out, "--data", out / "coco")["segm"]["AP"] > 99.9


def test_masks_of_one_video_train_a_semantic_model_with_no_validation(tmp_path):
    frames(tmp_path / "data/images", NAMES[:2])
    (tmp_path / "data/masks").mkdir()
    for name in NAMES[:2]:
        Image.fromarray(ring().astype(np.uint8) * 255).save(tmp_path / "data/masks" / name)
    succeed("train", "--data", tmp_path / "data", "-o", tmp_path / "run", *QUICK)
    assert "no validation split" in (tmp_path / "run/log.txt").read_text()
    assert Predictor(tmp_path / "run")(noise())["sem_seg"].shape == (2, 48, 64)


CLEAN = "video,start,end,phase\nop1.mp4,0,2.5,Prepare\nop1.mp4,2.5,4,Cut\nop2.mp4,1,3,Cut\n"


@pytest.fixture
def operations(tmp_path):
    write_video(tmp_path / "data/videos/op1.mp4", np.arange(20) / 5)
    write_video(tmp_path / "data/videos/op2.mp4", np.arange(28) / 7)
    return tmp_path / "data"


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        CLEAN.replace("1,3,Cut", "1.00E+00,3.0E+00,Cut").replace("2.5,4,Cut", "2.5,4,\uff43ut."),
        "\ufeff" + CLEAN.replace(",", ";").replace("2.5", "2,5").replace("\n", "\r\n"),
        "Our study, 2026\n\n"
        + CLEAN.replace("video,start,end,phase", "Video, START (s) ,End,Phase")
        + ",,,\n\n",
        "phase\tvideo\tend\tstart\nCut\top1\t0:00:04\t0:02.5\n"
        "Prepare \tOP1.MP4\t00:02,5\t0:00\nCut\tC:\\x\\op2.mp4\t3 s\t1\n",
    ],
)
def test_a_table_as_people_save_it(operations, table):
    (operations / "phases.csv").write_text(table, encoding="utf-8", newline="")
    dataset = read_folder(operations)
    assert dataset.classes == {"phase": ["Prepare", "Cut"]}
    assert [(r["video"][-1], r["frame"], r["phase"]) for r in dataset.records] == [
        *[("1", 0, 0), ("1", 1, 0), ("1", 2, 0), ("1", 3, 1)],
        *[("2", 1, 1), ("2", 2, 1)],
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2.5,4", "2,4", "line 2 .* line 3 .* overlap"),
        ("2.5,4", "2.5,100", "not frame numbers"),
        ("1,3", "3,1", "Line 4 .* not after"),
        ("1,3", "soon,3", "'soon' is not a time"),
        ("1,3", '1,"1,234"', "thousands"),
        ("op2", "op3", "'op3.mp4' in line 4"),
        ("phase", "stage", "no header row"),
        ("Prepare", "Préparer", "CSV UTF-8"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(operations, old, new, cause):
    (operations / "phases.csv").write_text(CLEAN.replace(old, new), encoding="cp1252")
    with pytest.raises(UserError, match=cause):
        read_folder(operations)


@given(st.integers(0, 9), st.integers(0, 59), st.integers(0, 59))
def test_clock_times_and_seconds_agree(hours, minutes, seconds):
    total = 3600 * hours + 60 * minutes + seconds
    assert parse_seconds(f"{hours}:{minutes:02}:{seconds:02}") == parse_seconds(str(total)) == total


def test_one_video_under_two_names_is_a_leak(operations, tmp_path, capsys):
    (operations / "phases.csv").write_text(CLEAN)
    shutil.copy(operations / "videos/op1.mp4", operations / "videos/op2.mp4")
    refused(capsys, cli("check", "--data", operations, "-o", tmp_path), "op1 at 1 s", "op2 at 1 s")


def test_from_a_table_of_phases_to_a_model_whose_video_predictions_score(
    operations, tmp_path, capsys
):
    (operations / "phases.csv").write_text(CLEAN)
    options = [*TINY_RT, "train.max_iter=3", "train.init_checkpoint=null", "train.allow_leaks=true"]
    succeed("train", "--data", operations, "-o", tmp_path / "run", *options)
    succeed(
        "predict",
        operations / "videos",
        "--model",
        tmp_path / "run",
        "--fps",
        3,
        "-o",
        tmp_path / "out",
    )
    scores = cli_json(
        capsys, "score", tmp_path / "out", "--data", operations, "-o", tmp_path / "scores"
    )
    assert scores["classes"] == {"phase": ["Prepare", "Cut"]}
    assert (tmp_path / "scores/phase_ribbons.png").exists()
