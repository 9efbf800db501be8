import os
import pickle
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from helpers import cli, model_of, official_state, refused, succeed
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from surgscene import Predictor
from surgscene.modeling.model_file import load_network
from surgscene.modeling.query.structures import paint
from surgscene.modeling.weights.warm_start import load_initial


@pytest.fixture(scope="module")
def checkpoints(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("official")
    state = official_state(shared, "mask2former_r50")
    published = {key.replace("query_feat", "static_query"): value for key, value in state.items()}
    (folder / "mask2former_r50.pkl").write_bytes(
        pickle.dumps({"model": published, "__author__": "x"})
    )
    for name in ("maskdino_r50", "tafe_release"):
        state = {
            key: torch.from_numpy(value) for key, value in official_state(shared, name).items()
        }
        torch.save({"model": state, "trainer": {"best": np.float64(1)}}, folder / f"{name}.pth")
    return folder


@pytest.mark.parametrize("file", ["mask2former_r50.pkl", "maskdino_r50.pth", "tafe_release.pth"])
def test_a_converted_checkpoint_gives_the_reference_outputs(shared, checkpoints, tmp_path, file):
    succeed("convert", checkpoints / file, "-o", tmp_path / "model.safetensors")
    network, seen = load_network(tmp_path / "model.safetensors"), {}
    for part in ("backbone", "encoder"):
        getattr(network, part).register_forward_hook(
            lambda _, __, out, part=part: seen.update({part: out})
        )
    network.decoder.layers[0].register_forward_hook(lambda _, args, __: seen.update(boxes=args[2]))
    if hasattr(network.decoder, "token_head"):
        network.decoder.token_head.register_forward_hook(lambda _, __, out: seen.update(tokens=out))
    expected = np.load(shared / "reference" / f"{file[:-4]}.outputs.npz")
    with torch.no_grad():
        found = network(torch.from_numpy(expected["image"])[None])

    maps = {f"res{n + 1}": seen["backbone"][f"stage{n}"] for n in range(1, 5)}
    maps |= {
        f"encoder_stride{s}": m for s, m in zip((32, 16, 8), seen["encoder"].maps(), strict=True)
    }
    ours = {name: m[0, :4] for name, m in (maps | {"mask_features": found.mask_features}).items()}
    per_query = {
        "layer1_logits": found.logits[1, 0, :, :6],
        "logits": found.logits[-1, 0],
        "masks": paint(found.kernels[-1, 0], found.mask_features[0])[:, ::4, ::4],
    }
    order = np.arange(found.logits.shape[2])
    if found.boxes is not None:
        per_query |= {
            "proposal_logits": found.logits[0, 0, :, :6],
            "proposal_boxes": found.boxes[0, 0],
        }
        per_query |= {"initial_boxes": seen["boxes"][0], "boxes": found.boxes[-1, 0]}
        # Tokens whose scores tie to rounding are selected in an order that depends on the CPU.
        _, order = linear_sum_assignment(cdist(expected["proposal_boxes"], found.boxes[0, 0]))
        scores = network.decoder.class_head(seen["tokens"][0]).amax(-1).topk(len(order)).values
        torch.testing.assert_close(scores[order], scores, atol=2e-5, rtol=0)
    ours |= {name: values[order] for name, values in per_query.items()}
    assert ours.keys() == set(expected) - {"image"}
    for name, values in ours.items():
        np.testing.assert_allclose(values, expected[name], atol=1e-3, rtol=0, err_msg=name)
    predictor = Predictor(tmp_path / "model.safetensors", 0, 3)
    assert len(predictor(np.zeros((9, 9, 3), np.uint8))["instances"]) == 3


def test_tafe_starts_from_a_reference_checkpoint_at_a_url(
    checkpoints, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    model = model_of("endoscapes/tafe_r50")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=checkpoints)
    ) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with caplog.at_level("INFO", "surgscene"):
            load_initial(model, f"http://127.0.0.1:{server.server_port}/mask2former_r50.pkl")
    published = pickle.loads((checkpoints / "mask2former_r50.pkl").read_bytes())["model"]
    assert np.array_equal(
        model.network.decoder.query_content.detach(),
        published["sem_seg_head.predictor.static_query.weight"],
    )
    assert np.array_equal(
        model.backbone.model.conv1.weight.detach(), published["backbone.stem.conv1.weight"]
    )
    assert "These start anew: network.encoder.afe, network.decoder.class_head." in caplog.text


def test_a_detector_starts_from_the_maskdino_reference(checkpoints):
    model = model_of("psi_ava/detector", "model.network.decoder.layers=9")
    load_initial(model, str(checkpoints / "maskdino_r50.pth"))
    stored = torch.load(checkpoints / "maskdino_r50.pth", weights_only=False)["model"]
    assert torch.equal(
        model.network.projections["stride32"].conv.weight,
        stored["sem_seg_head.pixel_decoder.input_proj.0.0.weight"],
    )


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("suffix", [".pkl", ".pth"])
def test_a_checkpoint_cannot_run_code(tmp_path, capsys, suffix):
    path, content = tmp_path / f"bad{suffix}", {"model": MakesFolder(tmp_path / "ran")}
    path.write_bytes(pickle.dumps(content)) if suffix == ".pkl" else torch.save(content, path)
    refused(capsys, cli("convert", path, "-o", tmp_path / "out"), path, "mkdir")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["fc.weight"], "fc.weight"),
        (["sem_seg_head.pixel_decoder.input_proj.3.0.weight"], "hid2048"),
        (
            ["sem_seg_head.predictor.enc_output.weight", "backbone.patch_embed.weight"],
            "patch_embed",
        ),
    ],
)
def test_an_unknown_layout_is_refused_by_name(tmp_path, capsys, keys, cause):
    torch.save({"model": dict.fromkeys(keys, torch.zeros(1))}, tmp_path / "other.pth")
    refused(
        capsys, cli("convert", tmp_path / "other.pth", "-o", tmp_path / "out"), "other.pth", cause
    )
