import copy
import json
import random

import numpy as np
import pytest
from helpers import cli, cli_json, refused, score, truth_line
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import average_precision_score, balanced_accuracy_score

from surgscene.data.catalog import load_dataset
from surgscene.data.records import annotation, frame_record
from surgscene.errors import UserError
from surgscene.evaluation.resampling import Resamples
from surgscene.evaluation.summary import summarise
from surgscene.io import rle
from surgscene.structures.dataset import Dataset

SCENES = "generated_scenes_val"


def line_of(record, **content):
    return {"video": record["video"], "frame": record["frame"], **content}


def scene_lines(seed, sloppy=True):
    dataset, rng, lines = load_dataset(SCENES), np.random.default_rng(seed), []
    for record in dataset.records:
        found = truth_line(record, dataset.classes)["instances"]
        if sloppy:
            found = [dict(item) for item in found for _ in range(rng.integers(3))]
            for item in found:
                item["mask"] = rle.encode(
                    np.roll(rle.decode(item["mask"]), rng.integers(-3, 4, 2), (0, 1))
                )
                item["box"] = rle.corners(rle.bounds(item["mask"]))
        lines.append(line_of(record, instances=[item | {"score": rng.random()} for item in found]))
    return dataset, lines


def test_coco_ap_equals_pycocotools_also_from_a_results_file(tmp_path, capsys):
    dataset, lines = scene_lines(0)
    results = [
        {
            "image_id": line["frame"],
            "category_id": dataset.classes["instances"].index(i["label"]) + 1,
            "score": i["score"],
        }
        | {"bbox": rle.extent(i["box"]), "segmentation": i["mask"]}
        for line in lines
        for i in line["instances"]
    ]
    (tmp_path / "results.json").write_text(json.dumps(results))
    ours = cli_json(capsys, "score", tmp_path / "results.json", "--dataset", SCENES)
    truth = COCO(dataset.records[0]["file_name"].rpartition("frames")[0] + "annotations.json")
    for item in truth.dataset["annotations"]:
        item.update(iscrowd=0, area=1)
    for kind in ("bbox", "segm"):
        oracle = COCOeval(truth, truth.loadRes(copy.deepcopy(results)), kind)
        oracle.evaluate(), oracle.accumulate(), oracle.summarize()
        assert [ours[kind][name] for name in ("AP", "AP50", "AP75")] == pytest.approx(
            100 * oracle.stats[:3], abs=1e-9
        )
        assert (
            ours["intervals"][kind]["AP"][0] < ours[kind]["AP"] < ours["intervals"][kind]["AP"][1]
        )


def test_the_truth_scores_100_and_nothing_scores_0():
    dataset, lines = scene_lines(0, sloppy=False)
    empty = [line | {"instances": []} for line in lines]
    for given_lines, expected in ((lines, 100), (empty, 0)):
        summary = summarise(score(dataset, given_lines, "instances")) | summarise(
            score(dataset, given_lines, "semantic")
        )
        found = summary["bbox"]["AP"], summary["segm"]["AP"], summary["sem_seg"]["mIoU_challenge"]
        assert found == pytest.approx([expected] * 3)


def test_a_resample_equals_scoring_the_repeated_videos():
    dataset, lines = scene_lines(1)
    records, repeated = [], []
    resamples = Resamples(sorted(dataset.records, key=lambda r: r["video"]), 1)
    for record, line in zip(dataset.records, lines, strict=True):
        for turn in range(int(resamples.weights[1, resamples.videos.index(record["video"])])):
            records.append(record | {"video": f"{record['video']}#{turn}"})
            repeated.append(line | {"video": records[-1]["video"]})
    for task, group, name in (("instances", "segm", "AP"), ("semantic", "sem_seg", "mIoU_pooled")):
        drawn = score(dataset, lines, task, 1).metrics[group][name]
        plain = score(Dataset("x", records, dataset.classes), repeated, task).metrics[group][name]
        assert drawn[1] == pytest.approx(plain[0]) and drawn[1] != pytest.approx(drawn[0])


def test_the_paired_difference(tmp_path, capsys):
    for name, sloppy in (("good", False), ("bad", True)):
        (tmp_path / name).write_text(
            "".join(json.dumps(line) + "\n" for line in scene_lines(0, sloppy)[1])
        )
    arguments = ["score", tmp_path / "bad", "--dataset", SCENES, "--against"]
    assert cli_json(capsys, *arguments, tmp_path / "bad")["difference"]["intervals"]["segm"][
        "AP"
    ] == [0, 0]
    summary = cli_json(capsys, *arguments, tmp_path / "good")
    assert summary["difference"]["segm"]["AP"] == pytest.approx(summary["segm"]["AP"] - 100)
    assert cli(*arguments, tmp_path / "good") == 0 and "difference value" in capsys.readouterr().out


def test_both_miou_protocols_by_hand(tmp_path):
    records, lines = [], []
    for index, (true, found) in enumerate([(10, 5), (50, 50)]):
        labels = (np.arange(110) < true).astype(np.uint8).reshape(11, 10)
        labels[10] = 255
        Image.fromarray(labels).save(tmp_path / f"{index}.png")
        records.append(frame_record("unused", f"v{index}", 0, (11, 10)))
        records[-1] |= {
            "sem_seg_file_name": tmp_path / f"{index}.png",
            "palette": {0: 0, 1: 1, 255: 255},
        }
        mask = rle.encode((np.arange(110).reshape(11, 10) < found) | (labels == 255))
        lines.append(
            line_of(
                records[-1],
                instances=[{"label": "tool", "score": 1, "box": [0, 0, 1, 1], "mask": mask}],
            )
        )
    found = summarise(
        score(
            Dataset("x", records, {"semantic": ["background", "tool", "absent"]}), lines, "semantic"
        )
    )["sem_seg"]
    assert found["mIoU_challenge"] == pytest.approx(75)
    assert (
        found["mIoU_pooled"]
        == pytest.approx(50 * (55 / 60 + 140 / 145))
        == pytest.approx(94.1, abs=0.05)
    )
    assert found["mDice_challenge"] == pytest.approx(50 * (10 / 15 + 1))
    assert found["mDice_pooled"] == pytest.approx(50 * (110 / 115 + 280 / 285))
    assert found["class_IoU_challenge"] == [None, pytest.approx(75), None]
    assert found["per_video"]["v0"]["mIoU_pooled"] == pytest.approx(50 * (0.5 + 90 / 95))


def phase_summary(truth, scores, shuffle=False):
    records = [
        frame_record(f"{i}.jpg", "v", i, (1, 1)) | {"phase": int(t)} for i, t in enumerate(truth)
    ]
    lines = [line_of(record, phase=list(row)) for record, row in zip(records, scores, strict=True)]
    if shuffle:
        random.Random(0).shuffle(records), random.Random(1).shuffle(lines)
    return summarise(score(Dataset("x", records, {"phase": list("abcd")}), lines, "workflow"))[
        "phase"
    ]


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 1000), st.integers(1, 60))
def test_phase_metrics_equal_scikit_learn_with_ties_and_in_any_order(seed, count):
    rng = np.random.default_rng(seed)
    truth, scores = rng.integers(3, size=count), rng.random((count, 4)).round(1)
    found = phase_summary(truth, scores)
    expected = [
        100 * average_precision_score(truth == c, scores[:, c]) if c in truth else None
        for c in range(4)
    ]
    assert found["AP"] == pytest.approx(expected) and "d" in found["absent_classes"]
    assert found["balanced_accuracy"] == pytest.approx(
        100 * balanced_accuracy_score(truth, scores.argmax(1))
    )
    assert phase_summary(truth, scores, shuffle=True) == found
    perfect = phase_summary(truth, np.eye(4)[truth])
    assert all(
        value == pytest.approx(100) for value in perfect.values() if isinstance(value, float)
    )


def test_segment_metrics_by_hand():
    found = phase_summary([0] * 6 + [1] * 4, np.eye(4)[[0, 0, 2, 0, 0, 0, 0, 0, 0, 1]])
    assert found["edit"] == pytest.approx(50)  # Two insertions make ab into acab.
    # The IoUs are 2/6, none, 3/9 on the same target again, and 1/4.
    assert [found[f"F1@{k}"] for k in (10, 25, 50)] == pytest.approx([200 / 3, 200 / 3, 0])
    assert (found["video_accuracy"], found["video_jaccard"]) == pytest.approx(
        (60, 50 * (5 / 9 + 1 / 4))
    )


def box_case():
    records = [frame_record(f"{i}.jpg", "v", i, (100, 100)) for i in range(2)]
    records[0]["annotations"] = [annotation([0, 0, 10, 10], 0, actions=[0, 1])]
    records[1]["annotations"] = []

    def box(chance):
        return {"box": [0, 0, 10, 10], "instrument": [chance], "action": [chance, chance]}

    lines = [
        line_of(records[0], instances=[box(0.2), box(0.5)]),
        line_of(records[1], instances=[box(0.9), box(0.8)]),
    ]
    return Dataset("x", records, {"instrument": ["a"], "action": ["b", "c"]}), lines


def test_the_two_box_protocols_by_hand():
    summary = summarise(score(*box_case(), "workflow"))
    for task in ("instrument", "action"):
        assert summary[task]["mAP"] == pytest.approx(100 / 3)  # After two on the empty frame.
        # The first listed takes the target.
        assert summary[task]["mAP_official"] == pytest.approx(50)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lines: lines.pop(), r"no prediction: v frame 1 \(1\.jpg\)"),
        (lambda lines: lines.append(lines[0]), "several predictions: v frame 0"),
        (lambda lines: lines[0]["instances"][0].update(action=[1]), "needs 2 finite action scores"),
        (lambda lines: lines[1]["instances"][0].update(instrument=[np.nan]), "v frame 1"),
        (lambda lines: lines[0].update(height=50, width=50), "50x50"),
    ],
)
def test_predictions_that_do_not_fit_are_refused_by_name(change, cause):
    dataset, lines = box_case()
    change(lines)
    with pytest.raises(UserError, match=cause):
        score(dataset, lines, "workflow")


def test_a_broken_predictions_file_is_named(tmp_path, capsys):
    (tmp_path / "p.jsonl").write_text('{"video": "a"}\n{"vid')
    refused(capsys, cli("score", tmp_path / "p.jsonl", "--dataset", SCENES), "Line 2", "p.jsonl")
