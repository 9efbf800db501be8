import math
from itertools import product

import pytest
import torch
import torch.nn.functional as F
from helpers import TINY_RT, model_of, noise, shake
from PIL import Image
from torchvision.models.video import mvit_v2_s

from surgscene import Predictor
from surgscene.data.clips import ClipMapper
from surgscene.data.records import frame_record
from surgscene.modeling.hct import mvit
from surgscene.modeling.hct.criterion import TaskCriterion, TaskLabel, info_nce
from surgscene.modeling.hct.hram import TaskStream
from surgscene.modeling.hct.network import Proposals, TaskOutputs
from surgscene.modeling.weights.warm_start import load_initial

SMALL = [("generated/hct_plus", []), ("psi_ava/hct_rt", TINY_RT)]


def count(module, trained=False):
    return sum(p.numel() for p in module.parameters() if p.requires_grad or not trained)


@torch.no_grad()
def test_the_trunk_loads_torchvisions_weights_and_equals_its_features(tmp_path):
    peer = shake(mvit_v2_s().eval(), 0.01)
    torch.save(peer.state_dict(), tmp_path / "mvit.pth")
    clip, seen = torch.randint(256, (1, 16, 3, 224, 224), dtype=torch.uint8), {}
    peer.norm.register_forward_hook(lambda _, __, out: seen.update(tokens=out))
    peer(((clip / 255 - 0.45) / 0.225).transpose(1, 2))

    # Adapters start as the identity, so they change nothing here.
    adapters = [
        "model.network.trunk.temporal_adapters=true",
        "model.network.use_spatial_adapter=true",
    ]
    model = model_of("psi_ava/mvit_baseline", *adapters).eval()
    load_initial(model, str(tmp_path / "mvit.pth"))
    model.network.norm.register_forward_hook(lambda _, __, out: seen.update(ours=out))
    model.network(
        clip, Proposals(torch.zeros(1, 1, 4), torch.zeros(1, 1, 256), torch.zeros(1, 1) > 0)
    )
    torch.testing.assert_close(seen["ours"], seen["tokens"], atol=1e-4, rtol=1e-4)

    hct = model_of("psi_ava/hct")
    load_initial(hct, str(tmp_path / "mvit.pth"))
    for stream in hct.network.streams.values():
        assert torch.equal(stream.attn.qkv.weight, peer.blocks[-1].attn.qkv.weight)


def test_parameter_counts_follow_table_v():
    baseline, hct, plus = (
        model_of(f"psi_ava/{n}").network for n in ("mvit_baseline", "hct", "hct_plus")
    )
    assert count(plus.trunk.adapters) == count(plus.trunk, trained=True) == 2_323_488
    assert count(plus.adapter) == 295_872
    assert count(hct) - count(baseline) == pytest.approx(21.5e6, rel=0.05)


def item(model, boxes=2, **labels):
    found = {
        "boxes": torch.rand(boxes, 2, 2).sort(1).values.flatten(1),
        "scores": torch.ones(boxes),
    }
    found |= {
        "classes": torch.zeros(boxes).long(),
        "features": torch.randn(boxes, model.network.feature_width),
    }
    frames = torch.randint(256, (4, 3, 32, 32), dtype=torch.uint8)
    return {
        "frames": frames,
        "clip": torch.arange(4),
        "proposals": found,
        "height": 50,
        "width": 80,
    } | labels


def numbers(result):
    found = result.get("instances")
    boxes = [found.instrument.flatten(), found.action.flatten()] if found is not None else []
    return torch.cat([result["phase"], result["step"], *boxes])


@pytest.mark.parametrize(("recipe", "overrides"), SMALL)
@torch.no_grad()
def test_other_clips_of_the_batch_do_not_move_an_output(recipe, overrides):
    model = shake(model_of(recipe, *overrides)).eval()
    for first in (item(model, 2), item(model, 0)):
        alone, among = model([first])[0], model([item(model, 5), first])[1]
        torch.testing.assert_close(numbers(alone), numbers(among), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("recipe", "overrides"), SMALL)
@pytest.mark.parametrize(("lookahead", "length"), [(0, 7), (2, 7), (3, 2)])
def test_streaming_equals_clip_by_clip_and_later_frames_do_not_matter(
    tmp_path, recipe, overrides, lookahead, length
):
    predictor = Predictor(
        shake(model_of(recipe, *overrides, f"model.lookahead={lookahead}")), mixed_precision=False
    )
    frames = [noise(seed=seed) for seed in range(length)]
    for second, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"{second:03}.png")
    streamed = [numbers(result) for result in predictor.stream(frames)]
    mapper = ClipMapper((32, 32), 4, lookahead)
    clips = [
        mapper(frame_record(tmp_path / f"{s:03}.png", "v", s, (48, 64))) for s in range(length)
    ]
    torch.testing.assert_close(
        streamed, [numbers(r) for r in predictor.inference(clips)], atol=1e-5, rtol=0
    )

    changed = [numbers(result) for result in predictor.stream([*frames[:-1], 0 * frames[0]])]
    untouched = [torch.equal(a, b) for a, b in zip(streamed, changed, strict=True)]
    assert untouched == [second + lookahead < length - 1 for second in range(length)]


def test_a_stream_encodes_each_frame_once():
    predictor, encoded = Predictor(model_of("psi_ava/hct_rt", *TINY_RT)), []
    predictor.model.network.trunk.backbone.register_forward_pre_hook(
        lambda _, args: encoded.append(len(args[0]))
    )
    assert [set(result) for result in predictor.stream([noise()] * 6)] == [{"phase", "step"}] * 6
    assert encoded == [1] * 6


def test_a_model_that_carries_its_detector_gives_all_four_outputs(video_model):
    result = Predictor(video_model)(noise(50, 80))
    found = result["instances"]
    assert (result["phase"].shape, result["step"].shape) == ((11,), (21,))
    assert len(found) and found.instrument.shape[1:] == (7,) and found.action.shape[1:] == (16,)
    assert found.image_size == (50, 80) and 1 < found.pred_boxes.tensor.max() <= 80


def test_an_unlabelled_task_adds_nothing_and_every_parameter_still_gets_a_gradient():
    model = model_of("generated/hct").train()
    labelled, unlabelled = item(model, phase=1), item(model, 0)
    alone, together = model([labelled]), model([labelled, unlabelled])
    assert together["loss_phase"].item() == pytest.approx(alone["loss_phase"].item(), rel=1e-4)
    assert together["loss_step"] == together["loss_instrument"] == together["loss_action"] == 0
    sum(model([unlabelled]).values()).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


def test_a_task_left_out_of_the_exchange_does_not_reach_the_others():
    def phase_moves_with_boxes(exchange):
        model = shake(model_of("generated/hct", f"model.network.exchange={exchange}")).eval()
        first = item(model)
        second = first | {"proposals": item(model)["proposals"]}
        return not torch.equal(model([first])[0]["phase"], model([second])[0]["phase"])

    assert phase_moves_with_boxes("[phase,step,instrument,action]")
    assert not phase_moves_with_boxes("[phase,step,action]")


def test_icl_is_symmetric_infonce_over_the_usable_clips():
    first, second = F.normalize(torch.randn(2, 5, 8), dim=-1)
    usable = torch.tensor([True, False, True, True, False])
    similarity, same = first[usable] @ second[usable].T / 0.07, torch.arange(3)
    expected = F.cross_entropy(similarity, same) + F.cross_entropy(similarity.T, same)
    torch.testing.assert_close(info_nce(first, second, usable, 0.07), expected)


def test_clips_in_groups_and_recomputed_sublayers_give_the_plain_gradients(monkeypatch):
    trunk = shake(model_of("generated/hct")).network.trunk
    clips = torch.randint(256, (3, 4, 3, 32, 32), dtype=torch.uint8)

    def gradients():
        return torch.autograd.grad(trunk(clips).square().mean(), list(trunk.parameters()))

    plain = gradients()
    trunk.recompute = True
    monkeypatch.setattr(mvit, "_CPU_PIXELS", 2 * 4 * 32 * 32)
    torch.testing.assert_close(gradients(), plain, atol=1e-5, rtol=1e-3)


@torch.no_grad()
def test_hram_equals_its_equations_written_out():
    width, heads, grid, boxes = 12, 2, (2, 3, 2), 3
    depth = width // heads
    hram = shake(TaskStream(["step", "instrument", "action"], width, heads, grid), 0.3).double()
    tokens, instruments = torch.randn(13, width).double(), torch.randn(boxes + 2, width).double()

    def columns(x, head):
        return x[:, head * depth : (head + 1) * depth]

    def pooled(x, pool, head):
        """P(x): a 3x3x3 convolution of each channel, which skips the class token, and a norm."""
        volume = F.pad(columns(x, head)[1:].reshape(*grid, depth), (0, 0, 1, 1, 1, 1, 1, 1))
        kernel = pool.pool.weight[:, 0].permute(1, 2, 3, 0)
        cells = [
            (volume[t : t + 3, y : y + 3, x : x + 3] * kernel).sum((0, 1, 2))
            for t, y, x in product(*map(range, grid))
        ]
        return pool.norm_act(torch.stack([columns(x, head)[0], *cells]))

    f_q = [pooled(hram.query(tokens), hram.pool_query, head) for head in range(heads)]
    pieces = []
    for task, part in hram.correlations.items():
        correlation = []
        for head in range(heads):
            if task == "instrument":  # Only the real boxes, and no grid to pool over.
                f_k, f_v = (columns(w(instruments[:boxes]), head) for w in (part.key, part.value))
            else:
                f_k, f_v = (
                    pooled(part.key(tokens), part.pools[0], head),
                    pooled(part.value(tokens), part.pools[1], head),
                )
            correlation.append((f_q[head] @ f_k.T / depth**0.5).softmax(1) @ f_v)  # C_j→i
        pieces.append(part.output(torch.cat(correlation, 1)))  # MLP_j
        assert pieces[-1].shape[1] == width // 3
    mhpa = hram.attn(tokens[None])[0]  # Held to torchvision's by the first test here.
    expected = hram.fuse(torch.cat(pieces, 1) + mhpa) + torch.cat(f_q, 1)

    present = torch.arange(boxes + 2) < boxes
    torch.testing.assert_close(hram(tokens[None], instruments[None], present[None])[0], expected)


def test_the_task_losses_by_hand():
    classes = {"phase": ["a", "b"], "action": ["c", "d", "e", "f"]}
    weights = {"phase": [1, 3], "action": [5, 1, 1, 1]}
    logits = {"phase": torch.zeros(2, 2), "action": torch.zeros(2, 1, 4)}
    labels = {
        "phase": TaskLabel(torch.tensor([0, 1]), torch.tensor([True, True])),
        "action": TaskLabel(torch.eye(4)[:2, None], torch.tensor([[True], [False]])),
    }
    losses = TaskCriterion(classes, class_weights=weights)(
        TaskOutputs(logits, {}), labels, torch.ones(2) > 0
    )
    # Every guess is even, so each term is its weight times log 2. Actions take the classes' mean.
    assert losses["loss_phase"] == pytest.approx(0.3 * (1 + 3) / 2 * math.log(2))
    assert losses["loss_action"] == pytest.approx(0.2 * (5 + 1 + 1 + 1) / 4 * math.log(2))
