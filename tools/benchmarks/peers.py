"""The usual implementations, with their default settings. Each function returns one step."""

import sys
from collections.abc import Callable

import torch

SIZE = (512, 1024)
CLASSES, OBJECTS = 6, 5
Step = Callable[[], object]


def boxes_and_masks(size: tuple[int, int] = SIZE) -> tuple[torch.Tensor, torch.Tensor]:
    """The objects that both sides train on."""
    boxes = torch.tensor([[60 * n, 40 * n, 60 * n + 90, 40 * n + 60] for n in range(OBJECTS)])
    masks = torch.zeros(OBJECTS, *size, dtype=torch.bool)
    for mask, (x0, y0, x1, y1) in zip(masks, boxes, strict=True):
        mask[y0:y1, x0:x1] = True
    return boxes.float(), masks


def _mask2former() -> torch.nn.Module:
    from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation, ResNetConfig

    backbone = ResNetConfig(out_features=["stage1", "stage2", "stage3", "stage4"])
    return Mask2FormerForUniversalSegmentation(
        Mask2FormerConfig(backbone_config=backbone, num_labels=CLASSES)
    )


def _mvit() -> torch.nn.Module:
    from torchvision.models.video import mvit_v2_s

    return mvit_v2_s()


def _autocast(device: str, form: str) -> torch.autocast:
    return torch.autocast(device, torch.bfloat16, enabled=form.endswith("bfloat16"))


def forward(name: str, form: str, batch: int = 1, device: str = "cpu") -> Step:
    """The forward pass only. `form` is openvino, or [compiled] float32 or bfloat16."""
    model = (_mask2former() if name == "mask2former" else _mvit()).eval().to(device)
    shape = (3, *SIZE) if name == "mask2former" else (3, 16, 224, 224)
    inputs = torch.randn(batch, *shape, device=device)
    if form == "openvino":
        return _openvino(model, inputs)
    run = torch.compile(model) if form.startswith("compiled") else model

    def step() -> object:
        with torch.no_grad(), _autocast(device, form):
            return run(inputs)

    return step


def _openvino(model: torch.nn.Module, inputs: torch.Tensor) -> Step:
    # Importing OpenVINO reports home, unless it finds this package missing.
    sys.modules["openvino_telemetry"] = None
    import openvino

    class Outputs(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            found = self.model(images)
            return found.class_queries_logits, found.masks_queries_logits

    with torch.no_grad():
        traced = torch.jit.trace(Outputs().eval(), inputs, check_trace=False)
    compiled = openvino.compile_model(
        openvino.convert_model(traced, example_input=inputs, input=list(inputs.shape)), "CPU"
    )
    return lambda: compiled(inputs.numpy())


def training_step(name: str, form: str, batch: int = 1, device: str = "cpu") -> Step:
    model = (_mask2former() if name == "mask2former" else _mvit()).train().to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    masks, classes = boxes_and_masks()[1].float().to(device), torch.arange(OBJECTS, device=device)
    shape = (3, *SIZE) if name == "mask2former" else (3, 16, 224, 224)
    inputs = torch.randn(batch, *shape, device=device)

    def step() -> None:
        with _autocast(device, form):
            if name == "mask2former":
                loss = model(
                    inputs, mask_labels=[masks] * batch, class_labels=[classes] * batch
                ).loss
            else:
                loss = torch.nn.functional.cross_entropy(model(inputs), classes[:1].expand(batch))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
