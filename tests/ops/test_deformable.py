import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from deformable_oracle import SHAPES, check_against_oracle

from surgscene.ops import deformable, deformable_attention


@pytest.mark.parametrize("form", [deformable_attention, deformable.sampled_attention])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_values_and_gradients_equal_the_oracle(form, dtype, tolerance):
    check_against_oracle(form, dtype, tolerance)


def test_locations_that_are_not_finite_read_nothing_out_of_bounds():
    locations = torch.tensor([torch.nan, torch.inf, -torch.inf]).view(1, 3, 1, 1, 1, 1)
    output = deformable_attention(
        torch.ones(1, 41, 1, 4),
        SHAPES,
        locations.expand(1, 3, 2, 1, 3, 2),
        torch.ones(1, 3, 1, 3, 2),
    )
    assert (output == 0).all()


INTERPRETED = """
import torch
from deformable_oracle import check_against_oracle
from surgscene.ops.deformable import kernel_attention, kernel_is_trusted
from surgscene.ops.deformable_triton import triton_attention

for dtype, tolerance in [(torch.float32, 1e-5), (torch.float16, 2e-3), (torch.bfloat16, 2e-2)]:
    check_against_oracle(kernel_attention, dtype, tolerance)
assert kernel_is_trusted(torch.device("cpu"), torch.float32)
sizes = [(1, 6, 1, 4), (1, 3, 2, 1, 1, 1), (1, 3, 1, 1, 1)]
inputs = [torch.rand(size, requires_grad=True) for size in sizes]
torch.library.opcheck(
    triton_attention,
    (inputs[0], torch.tensor([[2, 3, 0]], dtype=torch.int32), *inputs[1:]),
    test_utils=("test_schema", "test_autograd_registration", "test_faketensor"),
)
"""


def test_the_triton_kernel_equals_the_oracle_in_the_interpreter():
    pytest.importorskip("triton")
    environment = os.environ | {
        "TRITON_INTERPRET": "1",
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    done = subprocess.run(
        [sys.executable, "-c", INTERPRETED], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(("capability", "kind"), [(80, "fp32"), (80, "fp16"), (90, "bf16")])
def test_the_triton_kernel_compiles_for_gpus(capability, kind, backward):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from surgscene.ops.deformable_triton import BLOCK_QUERIES, kernel

    sizes = {"HEADS": 8, "LEVELS": 3, "POINTS": 4, "DEPTH": 32, "BLOCK_DEPTH": 32}
    constants = sizes | {"BLOCK_QUERIES": BLOCK_QUERIES, "BACKWARD": backward}
    types = {
        "value": f"*{kind}",
        "output": f"*{kind}",
        "levels": "*i32",
        "queries": "i32",
        "tokens": "i32",
    }
    signature = {
        name: "constexpr" if name in constants else types.get(name, "*fp32")
        for name in kernel.arg_names
    }
    source = triton.compiler.ASTSource(kernel, signature, constants)
    assert triton.compile(source, target=GPUTarget("cuda", capability, 32)).asm["cubin"]


def test_a_wrong_kernel_is_not_trusted(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr(
        deformable, "kernel_attention", lambda *a: 1.1 * deformable.sampled_attention(*a)
    )
    with pytest.warns(UserWarning, match="not used"):
        assert not deformable.kernel_is_trusted.__wrapped__(torch.device("cpu"), torch.float32)


def test_a_kernel_that_cannot_be_built_is_not_used(monkeypatch):
    def without_headers(*_):
        raise subprocess.CalledProcessError(1, ["gcc"])

    pytest.importorskip("triton")
    monkeypatch.setattr(deformable, "kernel_attention", without_headers)
    with pytest.warns(UserWarning, match="cannot be built.*gcc"):
        assert not deformable.kernel_is_trusted.__wrapped__(torch.device("cpu"), torch.float32)


def test_the_gpu_script_runs_its_steps_without_detectron2():
    script = Path(__file__).parents[2] / "tools/benchmarks/gpu.py"
    absent = (
        "sys.modules.update(dict.fromkeys(['detectron2', 'cv2', 'omegaconf', 'pycocotools', 'av']))"
    )
    run = f"import runpy, sys; {absent}; runpy.run_path('gpu.py', run_name='__main__')"
    subprocess.run([sys.executable, "-c", run, "--device", "cpu"], cwd=script.parent, check=True)
