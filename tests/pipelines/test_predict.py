import csv
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import cli, noise, read_jsonl, refused, succeed, write_video
from PIL import Image

from surgscene import Predictor
from surgscene.cli import demo, run_command
from surgscene.io import rle
from surgscene.io.predictions_file import describe_run, from_line, write_predictions
from surgscene.io.video import Video
from surgscene.pipelines.predict import sources
from surgscene.pipelines.predict.annotator import Sample
from surgscene.pipelines.predict.threads import newest
from surgscene.visualization.overlay import draw_overlay
from surgscene.visualization.report import write_report
from surgscene.visualization.style import class_colour
from surgscene.visualization.timeline import Smoothing
from surgscene.visualization.visualizer import draw_with_visualizer


def test_images_good_and_bad(segmenter, tmp_path, capsys):
    for name in ("a/é 1.png", "b/a/é 1.png", "a/x_10.bmp"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(33, 47)).save(tmp_path / "in" / name)
    for name in ("a/empty.jpg", "empty.mp4"):
        (tmp_path / "in" / name).touch()
    arguments = [
        "predict",
        tmp_path / "in",
        tmp_path / "absent.png",
        "--model",
        segmenter,
        "--threshold",
        0,
        "-o",
        tmp_path / "out",
    ]
    refused(capsys, cli(*arguments), "empty.jpg", "empty.mp4", "absent.png")

    lines = read_jsonl(tmp_path / "out/predictions.jsonl")
    assert [(line["video"], line["file"]) for line in lines] == [
        ("in/a", "x_10.bmp"),
        ("in/a", "é 1.png"),
        ("b/a", "é 1.png"),
    ]
    expected = Predictor(segmenter, threshold=0)(noise(33, 47))["instances"]
    assert np.array_equal(
        [rle.decode(found["mask"]) for found in lines[0]["instances"]], expected.pred_masks
    )
    assert len(list((tmp_path / "out/overlays").rglob("*.png"))) == 3
    refused(capsys, cli(*arguments), "earlier predictions")
    refused(capsys, cli(*arguments, "--resume", "--threshold", 0.9), "other models or settings")
    assert read_jsonl(tmp_path / "out/predictions.jsonl") == lines


def test_a_frame_with_nothing_found_has_an_empty_list(segmenter, tmp_path):
    Image.fromarray(noise()).save(tmp_path / "a.jpg")
    succeed(
        "predict",
        tmp_path / "a.jpg",
        "--model",
        segmenter,
        "--threshold",
        0.99,
        "-o",
        tmp_path / "out",
    )
    assert read_jsonl(tmp_path / "out/predictions.jsonl")[0]["instances"] == []


def test_two_models_on_a_video_each_at_its_rate(segmenter, video_model, tmp_path, monkeypatch):
    path = write_video(tmp_path / "case.mp4", np.arange(100) / 25, rotation=90, title="Jane Doe")
    monkeypatch.setattr(
        socket.socket, "connect", lambda *_: pytest.fail("prediction used the network")
    )
    for fps in (5, 0.5):
        succeed(
            "predict",
            path,
            "--model",
            segmenter,
            "--model",
            video_model,
            "--fps",
            fps,
            "-o",
            tmp_path / str(fps),
        )
    lines, sparse = (read_jsonl(tmp_path / name / "predictions.jsonl") for name in ("5", "0.5"))
    assert [line["time"] for line in lines] == pytest.approx(np.arange(20) / 5)
    assert (lines[3]["frame"], lines[3]["file"], lines[3]["height"]) == (15, "case.mp4", 64)
    streamed = Predictor(video_model).stream(
        frame.rgb for frame in Video(path) if frame.index % 25 == 0
    )
    np.testing.assert_allclose(
        [line["phase"] for line in lines],
        np.repeat([r["phase"] for r in streamed], 5, 0),
        atol=1e-6,
    )
    assert sparse == [lines[0], lines[10]]

    overlay = tmp_path / "5/overlays/case.mp4"
    with av.open(overlay) as container:
        (stream,) = container.streams
        assert (stream.codec_context.name, stream.format.name) == ("h264", "yuv420p")
        assert [frame.time for frame in container.decode(stream)] == pytest.approx(
            np.arange(20) / 5
        )
    assert not any(b"Jane" in file.read_bytes() for file in (tmp_path / "5").rglob("*.*"))


@pytest.mark.parametrize("killed", [False, True])
def test_an_interrupted_job_keeps_its_work_and_goes_on(
    segmenter, video_model, tmp_path, monkeypatch, killed
):
    path = write_video(tmp_path / "case.mp4", np.arange(80) / 4)
    arguments = ["predict", path, "--model", segmenter, "--model", video_model, "--fps", 2, "-o"]
    succeed(*arguments, tmp_path / "whole")
    result = Sample.result

    def interrupt(self, video):
        if self.frame.index == 50:
            os.kill(os.getpid(), signal.SIGINT)
        return result(self, video)

    with monkeypatch.context() as patch:
        patch.setattr(Sample, "result", interrupt)
        assert cli(*arguments, tmp_path / "parts") == 130
    kept = tmp_path / "parts/predictions.jsonl"
    assert (
        26 <= len(read_jsonl(kept)) == len(list(Video(tmp_path / "parts/overlays/case.mp4"))) < 40
    )
    if killed:
        kept.write_bytes(kept.read_bytes()[:-9])
    succeed(*arguments, tmp_path / "parts", "--resume")
    for name in ("predictions.jsonl", "timeline.csv"):
        assert (tmp_path / "parts" / name).read_text() == (tmp_path / "whole" / name).read_text()
    assert len(list(Video(tmp_path / "parts/overlays/case.mp4"))) == 40


def test_a_live_source_drops_frames_instead_of_falling_behind():
    taken, sent = threading.Event(), threading.Event()

    def camera():
        yield 0
        taken.wait()
        yield from range(1, 50)
        sent.set()

    frames = newest(camera())
    assert next(frames) == 0
    taken.set(), sent.wait()
    assert list(frames) == [49]


def test_the_demo_draws_images_a_video_and_a_webcam(segmenter, video_model, tmp_path, monkeypatch):
    Image.fromarray(noise()).save(tmp_path / "a.png")
    write_video(tmp_path / "case.mp4", np.arange(3))

    class Camera:
        def __init__(self, _):
            self.frames = 0

        def read(self):
            time.sleep(0.05)
            self.frames += 1
            if self.frames == 10:
                os.kill(os.getpid(), signal.SIGINT)
            return True, noise()

        def release(self):
            pass

    monkeypatch.setattr(sources.cv2, "VideoCapture", Camera)
    for name, model, source in (
        ("a.png", segmenter, ["--input", tmp_path / "*.png"]),
        ("case.mp4", video_model, ["--video-input", tmp_path / "case.mp4"]),
        ("live1.mp4", segmenter, ["--webcam"]),
    ):
        out = tmp_path / "out" / name
        assert run_command(demo, map(str, ["--weights", model, *source, "--output", out])) == 0
        assert [path.name for path in out.glob("overlays/**/*.*")] == [name]


@pytest.mark.parametrize("draw", [draw_overlay, draw_with_visualizer])
def test_a_class_always_has_its_colour_and_labels_stay_text(draw):
    mask = np.zeros((200, 300), bool)
    mask[50:190, 50:250] = True
    label = r"$\nonsense$ é"
    line = {
        "instances": [
            {"label": label, "score": 1, "box": [50, 50, 250, 190], "mask": rle.encode(mask)}
        ],
        "phase": [1],
    }
    picture = draw(
        np.zeros((200, 300, 3), np.uint8),
        from_line(line),
        {"instances": ["other", label], "phase": [label]},
    )
    tint = picture[170, 200].astype(float)
    np.testing.assert_allclose(
        tint / tint.max(), np.divide(class_colour(1), max(class_colour(1))), atol=0.03
    )


HOSTILE = "<img src=x onerror=\"document.title='ran'\">"


def report_folder(folder, smooth):
    """Ten seconds: phase 0 with a blip at 2 s, phase 1 from 6 s, and a tool from 4 to 7 s."""
    name = "=case #1 &'"
    write_video(folder / "overlays" / f"{name}.mp4", np.arange(10))
    lines = [
        {
            "video": name,
            "frame": t,
            "time": t,
            "phase": [0.45, 0.55] if t == 2 else [0.9, 0.1] if t < 6 else [0.2, 0.8],
        }
        | {"instances": [{"label": HOSTILE, "score": 0.9}] * (4 <= t < 7)}
        for t in range(10)
    ]
    models = [
        {"model": "a", "task": "workflow", "classes": {"phase": ["-one", "two"]}},
        {"model": "b", "task": "instances", "classes": [HOSTILE]},
    ]
    run = describe_run(models, sources={name: {}})
    write_predictions(folder, run, map(from_line, lines))
    write_report(folder, run, smooth)
    return list(csv.DictReader((folder / "timeline.csv").read_text().splitlines()))


@pytest.mark.parametrize(
    ("mode", "starts"), [("none", [0, 2, 3, 6]), ("online", [0, 7]), ("offline", [0, 6])]
)
def test_the_timeline_and_its_smoothing(tmp_path, mode, starts):
    rows = report_folder(tmp_path, Smoothing(mode, 2))
    assert [float(row["start"]) for row in rows] == starts and float(rows[-1]["end"]) == 10
    assert rows[0]["label"] == "'-one"
    assert rows[0]["video"].startswith("'=")
    assert rows[0]["smoothing"].startswith(mode)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_report_in_a_browser(tmp_path):
    from playwright.sync_api import sync_playwright

    report_folder(tmp_path, Smoothing())
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_function("document.querySelector('video').readyState > 0")
        assert page.locator(".title").all_inner_texts() == ["phase", HOSTILE]
        assert page.title() == "surgscene report"
        page.locator(".lane:not(.task) span").click()
        assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx(
            5.5, abs=0.1
        )
        page.locator("button").first.click()
        assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx(
            2, abs=0.01
        )
        assert all(url.startswith((tmp_path.as_uri(), "data:")) for url in requests)


def test_help_and_scoring_need_no_torch():
    names = ["cli", "evaluation.files", "data.catalog", "data.own", "data.checks"]
    modules = ", ".join(f"surgscene.{name}" for name in names)
    script = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_wheel_trains_and_predicts_away_from_the_checkout(tmp_path):
    root, source = Path(__file__).parents[2], tmp_path / "source"
    for name in ("surgscene", "configs"):
        shutil.copytree(root / name, source / name)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(root / name, source)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "--quiet",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--target", tmp_path / "site", source], check=True)
    Image.fromarray(noise()).save(tmp_path / "a.png")
    script = """
import surgscene.config, surgscene.cli as cli
assert "/site/" in cli.__file__
assert "/site/" in str(surgscene.config.recipes()["endoscapes/tafe_r50"])
data = "dataloader.train.dataset.names=generated_scenes_val"
brief = ["train.max_iter=1", "dataloader.test=null", data]
open("mine.py", "w").write("import surgscene; config = surgscene.get_config('generated/tafe_tiny')")
assert cli.main(["train", "--config", "mine.py", "-o", "run", *brief]) == 0
assert cli.main(["predict", "a.png", "-o", "out"]) == 0
"""
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        check=True,
    )
    assert json.loads((tmp_path / "out/run.json").read_text())["models"][0]["model"].endswith(
        "tafe_rt.safetensors"
    )


@pytest.mark.parametrize(
    ("classes", "drawn"),
    [
        ({"semantic": ["Background", "liver"]}, False),
        ({"semantic": ["liver", "Background"]}, True),
        ({"instances": ["Background", "liver"]}, True),
    ],
)
def test_only_a_label_maps_background_goes_undrawn(classes, drawn):
    line = {"instances": [{"box": [5, 5, 40, 40], "label": "Background", "score": 0.9}]}
    assert (draw_overlay(noise(), from_line(line), classes) != noise()).any() == drawn
