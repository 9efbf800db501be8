"""Recordings and streams behind URLs, from servers that the tests run."""

import socket
import threading
from base64 import b64encode
from http.client import InvalidURL
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from helpers import BRIEF, cli, read_jsonl, refused, serving, succeed, write_video

from surgscene.errors import without_secrets
from surgscene.pipelines.predict.sources import find_sources


class WithLogin(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == f"Basic {b64encode(b'nurse:s3cret').decode()}":
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="theatre"')
        return self.end_headers()


def written(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*.*") if path.is_file())


def test_a_live_stream_is_read_through_one_connection_and_its_address_stays_out(
    segmenter, tmp_path
):
    data = write_video(tmp_path / "live.ts", np.arange(50) / 25).read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as client:
                client.sendall(data)

        threading.Thread(target=serve, daemon=True).start()
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        succeed("predict", address, "--model", segmenter, "-o", tmp_path / "out")
    lines = read_jsonl(tmp_path / "out/predictions.jsonl")
    assert lines[-1]["time"] == pytest.approx(49 / 25) and lines[-1]["video"] == "live1"
    assert b"127.0.0.1" not in written(tmp_path / "out")


@pytest.mark.parametrize("name", ["case.mp4", "case.ts", "case.mov"])
def test_a_recording_behind_a_url_loses_no_frame(segmenter, tmp_path, capsys, name):
    # A .mov has its index at its end, and this one is too large to be in FFmpeg's buffer by then.
    padding = {"x264-params": "nal-hrd=cbr:bitrate=4000:vbv-bufsize=4000:vbv-maxrate=4000"}
    path = write_video(tmp_path / "www" / name, np.arange(40) / 25, options=padding)
    succeed("predict", path, "--model", segmenter, "-o", tmp_path / "local")
    with serving(path.parent, WithLogin) as host:
        arguments = [
            "predict",
            f"HTTP://nurse:s3cret@{host}/{name}?key=t0ken",
            "--model",
            segmenter,
        ]
        succeed(*arguments, "-o", tmp_path / "out")
        succeed(*arguments, "-o", tmp_path / "out", "--resume")
    lines = read_jsonl(tmp_path / "out/predictions.jsonl")
    assert len(lines) == 40 and lines == read_jsonl(tmp_path / "local/predictions.jsonl")
    assert not any(
        word in written(tmp_path / "out") for word in (b"s3cret", b"t0ken", b"127.0.0.1")
    )


@pytest.mark.parametrize("ended", [True, False])
def test_a_playlist_is_live_unless_it_has_ended(tmp_path, ended):
    write_video(tmp_path / "a.ts", np.arange(250) / 25)
    lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:10", "#EXTINF:10,", "a.ts"]
    (tmp_path / "a.m3u8").write_text("\n".join(lines + ["#EXT-X-ENDLIST"] * ended) + "\n")
    with serving(tmp_path) as host:
        (source,) = find_sources([f"http://{host}/a.m3u8"], tmp_path / "out").sources
    assert source.is_live != ended


def test_a_file_url_is_its_file(segmenter, tmp_path):
    path = write_video(tmp_path / "a case.mp4", np.arange(30) / 25)
    succeed("predict", path.as_uri(), "--model", segmenter, "-o", tmp_path / "out")
    assert [line["video"] for line in read_jsonl(tmp_path / "out/predictions.jsonl")] == [
        "a case"
    ] * 30


@pytest.mark.parametrize(
    "form",
    [
        "http://{}/a.mp4",
        "HTTP://{}/a.mp4",
        " Http://{}/a.mp4 ",
        "http:/{}/a.mp4",
        "htp://{}/a",
        "{}/a.mp4",
    ],
)
def test_no_message_shows_a_password(segmenter, tmp_path, capsys, form):
    with serving(tmp_path) as host:
        url = form.format(f"nurse:s3cret@{host}")
        for arguments in (
            ["predict", url, "--model", segmenter],
            ["predict", segmenter, "--model", url],
        ):
            assert cli(*arguments, "-o", tmp_path / "out") == 1
            message = capsys.readouterr().err
            assert "error: " in message and "s3cret" not in message


def test_a_start_that_cannot_be_downloaded_is_named_without_its_password(
    tmp_path, capsys, monkeypatch
):
    def rejects(url, _):
        raise InvalidURL(f"nonnumeric port: {url.partition('nurse:')[2]}")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", rejects)
    start = "train.init_checkpoint=HTTPS://nurse:s3cret@127.0.0.1/model.pth"
    status = cli("train", "--config", "generated/tafe_tiny", "-o", tmp_path / "run", start, *BRIEF)
    refused(capsys, status, "Could not download HTTPS://***@127.0.0.1/model.pth (InvalidURL)")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("rtsp://a:p@ss/w:rd@cam/1 is off", "rtsp://***@cam/1 is off"),
        ("https://token@host/a?sig=1&b=2 failed", "https://***@host/a?*** failed"),
        ("/data/me@lab/case?.mp4 at 1:30", "/data/me@lab/case?.mp4 at 1:30"),
        ("timm://resnet50 and C:/data/a@b.mp4", "timm://resnet50 and C:/data/a@b.mp4"),
    ],
)
def test_only_secrets_are_hidden(text, shown):
    assert without_secrets(text) == shown
