"""Videos as recorders write them."""

import json
import os
import re
import signal
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import cli, noise, read_jsonl, refused, succeed, write_video

from surgscene.data import frame_cache
from surgscene.io.files import cache_folder
from surgscene.io.video import Video
from surgscene.io.video_time import Clock
from surgscene.pipelines.predict import sources

WHOLE = [(25 * second, second) for second in range(6)]


def record(path, codec="libx264", seconds=6, start=0, size=(96, 160), sound=0, aspect=1, **options):
    """Noise at 25 frames a second, with `sound` seconds of silence beside it."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {"g": "25", **options})
        stream.height, stream.width = size
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        audio = (
            container.add_stream("aac" if path.suffix in (".mkv", ".flv") else "mp2", 48000)
            if sound
            else None
        )
        for index in range(25 * max(seconds, sound)):
            if index < 25 * seconds:
                frame = av.VideoFrame.from_ndarray(noise(*size, seed=index // 10) // 4)
                frame.pts, frame.time_base = 25 * start + index, Fraction(1, 25)
                container.mux(stream.encode(frame))
            if index < 25 * sound:
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 3840), np.int16), "s16", "stereo")
                silence.sample_rate, silence.pts = 48000, 1920 * (25 * start + index)
                container.mux(audio.encode(silence))
        for each in container.streams:
            container.mux(each.encode())
    return path


def joined(path, *parts):
    """As `cat` joins the recordings of a broadcast format."""
    path.write_bytes(b"".join(record(path, "mpeg2video", 3, **part).read_bytes() for part in parts))
    return path


def seconds_of(video):
    clock = Clock(1)
    return [(frame.index, round(frame.time, 3)) for frame in video if clock.ticks(frame.time)]


def test_times_come_from_the_container(tmp_path):
    times = np.r_[np.arange(20) / 20, 1 + np.arange(10) / 10, 2 + np.arange(30) / 30]
    video, clock = Video(write_video(tmp_path / "a.mp4", times + 5)), Clock(2)
    frames = list(video)
    np.testing.assert_allclose([frame.time for frame in frames], times, atol=1e-3)
    assert [frame.index for frame in frames if clock.ticks(frame.time)] == [0, 10, 20, 25, 30, 45]
    assert not video.damage


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv"])
def test_a_long_pause_is_a_variable_frame_rate_and_no_damage(tmp_path, name):
    times = np.r_[np.arange(25), 1000 + np.arange(25)] / 25
    video = Video(write_video(tmp_path / name, times))
    np.testing.assert_allclose([frame.time for frame in video], times, atol=1e-3)
    assert not video.damage and not video.notes


def test_a_rotated_video_is_upright(tmp_path):
    (frame,) = Video(write_video(tmp_path / "a.mp4", [0], rotation=90))
    assert frame.rgb.shape == (64, 48, 3) and frame.rgb[2, -2, 0] > 200  # A quarter turn clockwise.


def test_an_interlaced_video_keeps_its_frames_and_times(tmp_path):
    path = write_video(tmp_path / "a.mp4", np.arange(10) / 25, options={"x264-params": "tff=1"})
    with av.open(str(path)) as container:
        assert next(container.decode()).interlaced_frame
    np.testing.assert_allclose([frame.time for frame in Video(path)], np.arange(10) / 25, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mpg", {"codec": "mpeg2video", "sound": 6}),
        ("a.vob", {"codec": "mpeg2video"}),
        ("a.flv", {"sound": 9}),
        ("a.m2ts", {"start": 600}),
        ("a.mkv", {"sound": 9}),
        ("late.mkv", {"sound": 6, "start": 100}),
        ("a.wmv", {"codec": "wmv2", "sound": 9}),
        ("b_frames.avi", {"bf": "3", "b_strategy": "0"}),
        ("a.mxf", {"codec": "mpeg2video"}),
        ("a.h264", {}),
    ],
)
def test_a_whole_recording_has_its_frames_at_their_times(tmp_path, name, options):
    video = Video(record(tmp_path / name, **options))
    assert seconds_of(video) == WHOLE
    assert (video.duration, video.damage, video.notes) == (pytest.approx(6), "", [])


def test_tags_in_another_encoding_do_no_harm(tmp_path):
    path = write_video(tmp_path / "a.mkv", np.arange(3), title="Mueller")
    path.write_bytes(path.read_bytes().replace(b"Mueller", "Müller!".encode("latin1")))
    assert len(list(Video(path))) == 3


@pytest.mark.parametrize("starts", [(600, 0), (20, 0), (0, 600)])
def test_a_clock_that_jumps_is_closed_up_and_noted(tmp_path, starts):
    video = Video(joined(tmp_path / "a.ts", *({"start": start} for start in starts)))
    assert seconds_of(video) == WHOLE and video.duration == pytest.approx(6)
    assert not video.damage and "jumps at 3.0 s" in video.notes[0]


def test_the_default_stream_is_read(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        for width, is_default in ((64, False), (160, True), (200, False)):
            stream = container.add_stream("libx264", 25)
            stream.height, stream.width = 48, width
            stream.disposition = av.stream.Disposition.default.value * is_default
        for stream in container.streams:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noise())) + stream.encode())
    (frame,) = video = Video(tmp_path / "a.mkv")
    assert frame.rgb.shape[1] == 160 and "3 video streams" in video.notes[0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", {"sound": 6}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.flv", {"sound": 6}),
        ("a.mp4", None),
    ],
)
def test_a_video_cut_short_says_how_much_is_missing(tmp_path, name, options):
    path = (
        record(tmp_path / name, **options)
        if options
        else write_video(tmp_path / name, np.arange(150) / 25)
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    video = Video(path)
    read = len(list(video)) / 25
    missing = float(re.search(rf"{name} is cut short: (\S+) of its 6\.\d s", video.damage)[1])
    assert 0.5 < read < 5 and missing == pytest.approx(6 - read, abs=0.3)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mkv", {"sound": 6}), ("a.mp4", {}), ("a.ts", {}), ("a.vob", {"codec": "mpeg2video"})],
)
def test_a_hole_in_a_video_keeps_the_later_times_and_says_its_length(tmp_path, name, options):
    data = bytearray(record(tmp_path / name, **options).read_bytes())
    third = len(data) // 3
    data[third : 2 * third] = bytes(third)
    (tmp_path / name).write_bytes(data)
    video = Video(tmp_path / name)
    frames = list(video)
    missing = float(re.search(rf"{name} is damaged: (\S+) of its 6\.0 s", video.damage)[1])
    assert frames[-1].time == pytest.approx(5.96, abs=0.01)
    assert missing == pytest.approx(6 - len(frames) / 25, abs=0.2)


def overlay_size(out, name):
    with av.open(str(out / "overlays" / f"{name}.mp4")) as container:
        (stream,) = container.streams
        return stream.height, stream.width * (stream.sample_aspect_ratio or 1)


def test_a_folder_of_awkward_inputs_is_one_batch(segmenter, tmp_path):
    """In a process of its own, since a decoder's crash would end the tests too."""
    folder, out = tmp_path / "in", tmp_path / "out"
    folder.mkdir()
    interlaced = {"flags": "+ildct+ilme"}
    joined(folder / "grows.ts", interlaced, interlaced | {"start": 3, "size": (192, 240)})
    record(folder / "dvd.mpg", "mpeg2video", sound=6)
    record(folder / "camcorder.m2ts")
    record(folder / "wide.mp4", size=(96, 120), aspect=Fraction(4, 3))
    record(folder / f"{'x' * 252}.ts")  # One more letter makes its overlay's name too long.
    (folder / "broken.flv").write_bytes(b"FLV\1\5" + noise().tobytes())
    (folder / "gone.mp4").symlink_to("nowhere")
    (folder / "notes.txt").touch()
    command = [sys.executable, "-m", "surgscene", "predict", folder, "--model", segmenter]
    done = subprocess.run([*command, "--fps", "1", "-o", out], capture_output=True, text=True)
    told, _, faults = done.stderr.partition("error: ")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "Passed over 1 files" in told and "notes.txt" in told
    assert len(faults.strip().splitlines()) == 4
    assert all(name in faults for name in ("broken.flv", "gone.mp4", "xxx.ts"))
    times = [(line["video"], round(line["time"])) for line in read_jsonl(out / "predictions.jsonl")]
    assert times[:24] == [
        (name, t) for name in ("camcorder", "dvd", "grows", "wide") for t in range(6)
    ]
    assert overlay_size(out, "wide") == overlay_size(out, "grows") == (96, 160)


def test_an_unforeseen_error_of_one_input_is_its_fault_alone(
    segmenter, tmp_path, capsys, monkeypatch
):
    paths = [write_video(tmp_path / name, np.arange(2)) for name in ("a.mp4", "b.mp4")]
    monkeypatch.setattr(
        sources, "Video", lambda path, name: Video(path) if name == "b.mp4" else 1 / 0
    )
    refused(
        capsys, cli("predict", *paths, "--model", segmenter, "-o", tmp_path / "out"), "a.mp4 failed"
    )
    assert [line["video"] for line in read_jsonl(tmp_path / "out/predictions.jsonl")] == ["b", "b"]


def with_table(video, end):
    (video.parent / "phases.csv").write_text(f"video,start,end,phase\n{video.name},0,{end},Cut\n")
    return ["check", "--data", video.parent, "-o", video.parent / "out"]


def test_a_table_is_held_to_the_true_length(tmp_path, capsys):
    for name in "ab":
        (tmp_path / name).mkdir()
    with_sound = record(tmp_path / "a/case.mkv", sound=6)
    jumping = joined(tmp_path / "b/case.ts", {"start": 600}, {"size": (48, 80)})
    for video in (with_sound, jumping):
        refused(capsys, cli(*with_table(video, 60)), "lasts 6.0 s")
        succeed(*with_table(video, 6), "--json")
        assert json.loads(capsys.readouterr().out)["counts"]["train"]["frames"] == 6


def test_cut_frames_outlive_neither_a_signal_nor_the_next_run_after_a_kill(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("SURGSCENE_CACHE", str(tmp_path / "cache"))
    check = with_table(write_video(tmp_path / "data/case.mp4", np.arange(9)), 9)
    with monkeypatch.context() as patch:
        patch.setattr(frame_cache, "write_json", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
        assert cli(*check) == 143
    assert "error" not in capsys.readouterr().err
    assert [path for path in cache_folder().rglob("*") if path.is_file()] == []

    abandoned = cache_folder() / "frames/.partialk1ll3d_x"
    (abandoned / "0123").mkdir(parents=True)
    succeed(*check)
    assert not abandoned.exists() and len(list(cache_folder().rglob("*.jpg"))) == 9


def test_real_clips_become_a_report(real_data, tmp_path):
    clips = sorted((real_data / "video/clips").glob("*.mp4"))
    succeed("predict", real_data / "video/clips", "--fps", 0.25, "-o", tmp_path)
    lines, page = read_jsonl(tmp_path / "predictions.jsonl"), (tmp_path / "report.html").read_text()
    assert [(line["video"], line["frame"]) for line in lines] == [
        (clip.stem, frame) for clip in clips for frame in range(0, 800, 100)
    ]
    for clip in clips:
        assert (
            f"overlays/{clip.name}" in page
            and len(list(Video(tmp_path / "overlays" / clip.name))) == 8
        )
        assert any(
            i["label"] == "tool" for x in lines if x["video"] == clip.stem for i in x["instances"]
        )
