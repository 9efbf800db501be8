"""Checks and times the CUDA path beside the peers: python tools/benchmarks/gpu.py

It needs torch, torchvision, timm, transformers, SciPy and Triton, but neither Detectron2 nor an
install of surgscene. With `--device cpu` it runs the same steps once, small, to test itself.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import peers
import torch
from timing import seconds_per_call

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from deformable_oracle import check_against_oracle  # noqa: E402

from surgscene.modeling.parts import build  # noqa: E402
from surgscene.modeling.query.structures import Target, paint  # noqa: E402
from surgscene.ops import deformable  # noqa: E402
from surgscene.ops.masks import mask_boxes, resize_maps  # noqa: E402
from surgscene.ops.precision import autocast  # noqa: E402
from surgscene.runtime.devices import choose_device, choose_precision, place  # noqa: E402
from surgscene.runtime.inference import Inference  # noqa: E402

TAFE_R50 = {
    "part": "QueryNetwork",
    "backbone": {"part": "TimmBackbone", "name": "resnet50"},
    "encoder": {
        "part": "InteractionEncoder",
        "afe": {"part": "AFE", "width": 256},
        "recompute": True,
    },
    "decoder": {"part": "MaskedDecoder", "classes": list("abcdef")},
}
CRITERION = {
    "part": "SetCriterion",
    "classes": {"part": "SoftmaxClassLoss"},
    "masks": {"part": "MaskLoss"},
}


def check_and_time_kernel(device: torch.device) -> None:
    for dtype, tolerance in ((torch.float32, 1e-5), (torch.float16, 2e-3), (torch.bfloat16, 2e-2)):
        check_against_oracle(deformable.kernel_attention, dtype, tolerance, device)
        assert deformable.kernel_is_trusted(device, dtype)
    print("The kernel equals the oracle in float32, float16 and bfloat16.")
    shapes, tokens = [(16, 32), (32, 64), (64, 128)], 10752
    value = torch.randn(1, tokens, 8, 32, device=device, dtype=torch.bfloat16, requires_grad=True)
    locations, weights = (
        torch.rand(1, tokens, *size, device=device, requires_grad=True)
        for size in ((2, 8, 3, 4), (8, 3, 4))
    )
    for form in (deformable.kernel_attention, deformable.sampled_attention):
        seconds = seconds_per_call(
            lambda form=form: form(value, shapes, locations, weights).sum().backward()
        )
        print(f"{form.__name__}, forward and backward: {1000 * seconds:.2f} ms")


def prediction(device: torch.device, size: tuple[int, int]) -> peers.Step:
    """From a uint8 frame on the host to 10 full-size masks and their boxes."""
    inference = Inference(build(TAFE_R50), device)
    frames = torch.randint(256, (6, 1, 3, *size), dtype=torch.uint8)
    network = partial(inference.run, inference.model)
    first = network(frames[0].to(device)).logits.clone()
    for frame in frames[1:]:  # Long enough for the graph to be captured, on another frame.
        network(frame.to(device))
    torch.testing.assert_close(network(frames[0].to(device)).logits, first, atol=0.05, rtol=0.05)
    assert device.type != "cuda" or inference.model.forward.graphs, "no CUDA graph was captured"

    def step() -> object:
        found = network(frames[0].to(device))
        best = found.logits[-1, 0, :, :-1].amax(-1).topk(10).indices
        logits = paint(found.kernels[-1, 0, best], found.mask_features[0]).float()
        return mask_boxes(resize_maps(logits[None], size)[0] > 0).cpu()

    return step


def training_step(device: torch.device, size: tuple[int, int], batch: int) -> peers.Step:
    network, criterion = place(build(TAFE_R50), device).train(), build(CRITERION)
    optimizer = torch.optim.AdamW(
        [p for p in network.parameters() if p.requires_grad], 1e-4, fused=True
    )
    boxes, masks = (x.to(device) for x in peers.boxes_and_masks(size))
    targets = [Target(torch.arange(len(boxes), device=device), boxes, masks)] * batch
    images = torch.randint(256, (batch, 3, *size), dtype=torch.uint8, device=device)

    def step() -> None:
        with autocast(device, choose_precision(device)):
            loss = sum(criterion(network(images), targets).values())
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 0.01)
        assert norm.isfinite()  # The trainer waits for this too.
        optimizer.step()
        optimizer.zero_grad()

    return step


def compare(title: str, ours: peers.Step, peer: partial) -> None:
    mine = seconds_per_call(ours)
    theirs = min(seconds_per_call(peer(form)) for form in ("float32", "bfloat16"))
    print(
        f"{title}: {1000 * mine:.1f} ms ({1 / mine:.1f} a second), peer {1000 * theirs:.1f} ms, "
        f"{theirs / mine:.2f} times"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = choose_device(parser.parse_args().device)
    if device.type == "cpu":
        prediction(device, (64, 96))()
        training_step(device, (64, 96), 2)()
        sys.exit()
    device = torch.device("cuda", torch.cuda.current_device())
    print(torch.cuda.get_device_name(device), torch.__version__)
    check_and_time_kernel(device)
    compare(
        "tafe_r50, batch 1",
        prediction(device, peers.SIZE),
        partial(peers.forward, "mask2former", device="cuda"),
    )
    compare(
        "tafe_r50, training step of 3",
        training_step(device, peers.SIZE, 3),
        partial(peers.training_step, "mask2former", batch=3, device="cuda"),
    )
