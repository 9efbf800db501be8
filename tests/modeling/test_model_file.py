import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import cli, model_of, noise, refused, save_untrained, spec_of, succeed
from safetensors.torch import save_file

from surgscene import Predictor, UserError
from surgscene.io.tensor_file import read_tensors
from surgscene.modeling.model_file import load_network, model_header
from surgscene.modeling.postprocessing.geometry import Geometry
from surgscene.modeling.query.structures import Answers
from surgscene.modeling.weights.warm_start import load_initial
from surgscene.runtime import onnx_export as export


def rewritten(source, path, change):
    header, tensors = model_header(source), read_tensors(source)
    change(header, tensors)
    save_file(tensors, path, {"surgscene": json.dumps(header)})
    return path


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda h, _: h.update(format_version=99), "format version 99"),
        (
            lambda h, _: h["model"].update(network={"part": "os.system", "command": "x"}),
            "os.system",
        ),
        (
            lambda h, _: h["model"]["network"]["backbone"].update(name="hf-hub:someone/thing"),
            "no model",
        ),
        (lambda _, t: t.pop("network.decoder.norm.bias"), "missing: network.decoder.norm.bias"),
        (lambda _, t: t.update({"network.decoder.norm.bias": torch.zeros(3)}), "another shape"),
        (lambda h, _: h.pop("model"), "model"),
    ],
)
def test_a_model_file_that_is_not_sound_is_refused(segmenter, tmp_path, change, cause):
    with pytest.raises(UserError, match=cause):
        Predictor(rewritten(segmenter, tmp_path / "bad.safetensors", change))


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_a_truncated_model_file_is_named(segmenter, tmp_path, kept):
    (tmp_path / "cut.safetensors").write_bytes(segmenter.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"cut\.safetensors is damaged"):
        Predictor(tmp_path / "cut.safetensors")


def test_networks_load_without_detectron2_and_commands_say_how_to_get_it(segmenter, video_model):
    script = f"""
import sys
sys.modules["detectron2"] = sys.modules["omegaconf"] = None
import torch
from surgscene.cli import main
from surgscene.modeling.model_file import load_network
load_network({str(video_model)!r})
print(tuple(load_network({str(segmenter)!r})(torch.zeros(1, 3, 64, 64)).logits.shape))
sys.exit(main(["train", "--config", "generated/tafe_tiny", "-o", "unused"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "(3, 1, 10, 4)\n")
    assert len(done.stderr.splitlines()) == 1 and "make env" in done.stderr


def test_a_class_head_starts_anew_when_the_names_differ(segmenter):
    stored = read_tensors(segmenter)
    for names, kept in (("[organ,shaft,thread]", True), ("[a,b,c]", False), ("[only]", False)):
        model = model_of("generated/tafe_tiny", f"model.classes={names}")
        load_initial(model, str(segmenter))
        assert (
            torch.equal(
                model.network.decoder.class_head.weight, stored["network.decoder.class_head.weight"]
            )
            == kept
        )
        assert torch.equal(
            model.network.decoder.query_content, stored["network.decoder.query_content"]
        )


def test_a_start_of_another_architecture_is_refused(segmenter):
    with pytest.raises(UserError, match="do not fit"):
        load_initial(model_of("generated/tafe_tiny", "model.network.width=32"), str(segmenter))


def test_a_moved_run_folder_predicts(segmenter, tmp_path):
    shutil.copytree(segmenter.parent, tmp_path / "ein Ordner é")
    assert Predictor(tmp_path / "ein Ordner é", threshold=0)(noise())["instances"].image_size == (
        48,
        64,
    )


def test_an_exported_segmenter_equals_pytorch_on_another_image(segmenter, tmp_path):
    succeed("export", "--model", segmenter, "-o", tmp_path / "model.onnx")
    assert {node.domain for node in onnx.load(tmp_path / "model.onnx").graph.node} == {""}
    image = noise(64, 96)[None]
    (scores,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        ["scores"], {"image": image}
    )
    with torch.no_grad():
        logits = load_network(segmenter)(torch.from_numpy(image).permute(0, 3, 1, 2)).logits
    np.testing.assert_allclose(scores, logits[-1].softmax(-1)[..., :-1], atol=1e-4)
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_hct_exports_with_its_detector(video_model, tmp_path):
    succeed("export", "--model", video_model, "-o", tmp_path / "hct.onnx")
    outputs = {
        path.name: [o.name for o in onnx.load(path).graph.output] for path in tmp_path.iterdir()
    }
    assert outputs == {
        "hct.onnx": ["phase", "step", "instrument", "action"],
        "hct.detector.onnx": ["scores", "embeddings", "boxes"],
    }


@pytest.mark.parametrize("recipe", ["generated/hct_plus", "generated/maskdino_tiny"])
def test_mvit_and_maskdino_export(tmp_path, recipe):
    model = save_untrained(tmp_path / "model.safetensors", spec_of(recipe))
    assert export.export_onnx(model, tmp_path / "model.onnx")[tmp_path / "model.onnx"] < 1e-3


def test_an_export_that_disagrees_is_not_written(segmenter, tmp_path, monkeypatch, capsys):
    real = onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *a: [x + 0.1 for x in real(*a)])
    refused(capsys, cli("export", "--model", segmenter, "-o", tmp_path / "model.onnx"), "differs")
    assert list(tmp_path.iterdir()) == []


def test_export_turns_telemetry_off_before_onnxruntime_is_imported(segmenter, tmp_path):
    script = f"""
import os, sys
def at_import(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime"):
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
del os.environ["ORT_DISABLE_TELEMETRY"]
sys.addaudithook(at_import)
from surgscene.cli import main
main(["export", "--model", {str(segmenter)!r}, "-o", {str(tmp_path / "a.onnx")!r}])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"1\n"


def test_another_runtimes_answers_feed_the_one_postprocessing(segmenter, tmp_path):
    succeed("export", "--model", segmenter, "-o", tmp_path / "model.onnx")
    session, frame = onnxruntime.InferenceSession(tmp_path / "model.onnx"), noise(64, 96)
    outputs = zip(session.get_outputs(), session.run(None, {"image": frame[None]}), strict=True)
    answers = Answers(**{output.name: torch.from_numpy(x) for output, x in outputs})
    predictor = Predictor(segmenter, 0, 3, mixed_precision=False)
    found = predictor.model.postprocess(answers.of_image(0), Geometry(*[(64, 96)] * 3))
    expected = predictor(frame)["instances"]
    assert [item.score for item in found.instances] == pytest.approx(expected.scores, abs=1e-4)
    assert expected.pred_masks.any() and (found.masks != expected.pred_masks).sum() <= 3
