"""`predict --resume` goes on with the inputs that it began, and with no others."""

import shutil

import numpy as np
from helpers import cli, noise, read_jsonl, refused, succeed, write_video
from PIL import Image

from surgscene.io.files import locked


def pictures(folder, seed, names=("1.bmp", "2.bmp")):
    """All of one size in bytes, so that only their content tells them apart."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        Image.fromarray(noise(seed=seed + number)).save(folder / name)
    return folder


def done(out):
    return [(line["video"], line["frame"]) for line in read_jsonl(out / "predictions.jsonl")]


def test_another_folder_with_the_same_names_is_refused(segmenter, tmp_path, capsys):
    options = ["--model", segmenter, "-o", tmp_path / "out", "--resume"]
    succeed("predict", pictures(tmp_path / "a/frames", 0), *options)
    other = pictures(tmp_path / "b/frames", 10)
    refused(capsys, cli("predict", other, *options), other, "content differs")
    assert done(tmp_path / "out") == [("frames", 1), ("frames", 2)]

    succeed("predict", other, tmp_path / "a/frames", *options)
    assert done(tmp_path / "out")[2:] == [("b/frames", 1), ("b/frames", 2)]


def test_a_folder_may_move_grow_and_be_mended(segmenter, tmp_path, capsys):
    options = ["--model", segmenter, "-o", tmp_path / "out", "--resume"]
    (pictures(tmp_path / "frames", 0) / "3.bmp").touch()
    refused(capsys, cli("predict", tmp_path / "frames", *options), "3.bmp")
    moved = (tmp_path / "frames").rename(tmp_path / "moved")
    succeed("predict", pictures(moved, 20, ["3.bmp", "4.bmp"]), *options)
    assert done(tmp_path / "out") == [("frames", number) for number in (1, 2, 3, 4)]


def test_a_namesake_neither_repeats_a_video_nor_passes_for_it(segmenter, tmp_path, capsys):
    options = ["--model", segmenter, "-o", tmp_path / "out", "--resume"]
    first = write_video(tmp_path / "in/a/case.mp4", np.arange(2))
    succeed("predict", tmp_path / "in", *options)
    second = write_video(tmp_path / "in/0/case.mp4", np.arange(3))
    refused(capsys, cli("predict", second, *options), "content differs")
    for _ in range(2):
        succeed("predict", tmp_path / "in", *options)
        assert [video for video, _ in done(tmp_path / "out")] == ["case"] * 2 + ["0/case"] * 3
    succeed("predict", second, *options)
    shutil.copy(first, tmp_path / "in")
    succeed("predict", tmp_path / "in", *options)
    assert len(done(tmp_path / "out")) == 7 and len(set(done(tmp_path / "out"))) == 7


def test_no_command_writes_a_folder_that_another_is_writing(segmenter, tmp_path, capsys):
    out, scenes = tmp_path / "out", ["--dataset", "generated_scenes_val"]
    with locked(out):
        for arguments in (
            ["predict", pictures(tmp_path / "frames", 0), "--model", segmenter, "--resume"],
            ["train", "--config", "generated/tafe_tiny", "--resume"],
            ["evaluate", "--model", segmenter, *scenes],
            ["score", tmp_path, *scenes],
            ["propose", "--model", segmenter, *scenes],
            ["check", *scenes],
        ):
            refused(capsys, cli(*arguments, "-o", out), f"Another command is writing {out}")
    assert list(out.iterdir()) == []
