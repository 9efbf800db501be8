import numpy as np
import pytest
import torch
from helpers import model_of, noise, shake
from PIL import Image

from surgscene import Predictor, UserError
from surgscene.data.catalog import load_dataset
from surgscene.data.inputs import frame_input
from surgscene.data.mapper import FrameMapper
from surgscene.data.synthetic.scenes import draw_scene
from surgscene.io.images import read_image
from surgscene.modeling.meta_arch.query import Geometry
from surgscene.modeling.model_file import load_model
from surgscene.ops import packed
from surgscene.runtime import inference
from surgscene.runtime.inference import Inference


@pytest.mark.parametrize("size", [(1, 1), (33, 7), (481, 853), (2160, 3840)])
def test_results_have_the_frames_size(segmenter, size):
    found = Predictor(segmenter, threshold=0, max_instances=4)(noise(*size))["instances"]
    assert found.pred_masks.shape == (4, *size) and found.pred_masks.dtype == torch.bool
    assert (found.pred_boxes.tensor <= torch.tensor(size[::-1] * 2)).all()
    assert found.scores.tolist() == sorted(found.scores.tolist(), reverse=True)


def test_a_higher_threshold_keeps_the_better_part(segmenter):
    everything = Predictor(segmenter, threshold=0)(noise())["instances"].scores
    cut = everything[3].item() - 1e-6
    assert torch.equal(
        Predictor(segmenter, threshold=cut)(noise())["instances"].scores,
        everything[everything >= cut],
    )
    assert Predictor(segmenter, threshold=0.99)(noise())["instances"].pred_masks.shape == (
        0,
        48,
        64,
    )


def test_validation_and_prediction_give_a_model_the_frame_resized(segmenter):
    record, predictor = load_dataset("generated_scenes_val").records[0], Predictor(segmenter)
    with Image.open(
        record["file_name"]
    ) as image:  # At half its size, each pixel is a mean of four.
        expected = torch.tensor(np.array(image.convert("RGB").reduce(2))).permute(2, 0, 1).int()
    predicted = predictor.prepare(read_image(record["file_name"]))
    for item in (FrameMapper(predictor.model.input_size)(record), predicted):
        assert (item["image"] - expected).abs().max() <= 1
        assert (item["height"], item["width"]) == (128, 192)


def assert_same_instances(found, expected):
    torch.testing.assert_close(found.scores, expected.scores, atol=1e-3, rtol=0)
    assert expected.pred_masks.any()
    # Instances whose scores tie may change places.
    for mask, label, box in zip(expected.pred_masks, expected.pred_classes, expected.pred_boxes):  # noqa: B905
        same_mask = (found.pred_masks != mask).sum((1, 2)) <= 3
        same_box = (found.pred_boxes.tensor - box).abs().amax(1) <= 2
        assert (same_mask & same_box & (found.pred_classes == label)).any()


@pytest.mark.parametrize(
    "recipe", ["generated/tafe_tiny", "endoscapes/tafe_r50", "endoscapes/tafe_rt"]
)
def test_tuning_for_inference_keeps_the_result(recipe):
    model = shake(model_of(recipe, "model.input_size=[64,96]"), 0.005).eval()
    with torch.no_grad():
        plain = model([frame_input(noise(), (64, 96))])[0]["instances"]
    tuned = Predictor(model, threshold=0, mixed_precision=False)(noise())["instances"]
    assert_same_instances(tuned[:10], plain[:10])


def test_without_pytorchs_private_operators_the_plain_layers_run(segmenter, monkeypatch):
    expected = Predictor(segmenter, 0, 10, mixed_precision=False)(noise())["instances"]
    monkeypatch.setattr(packed, "_ONEDNN", object())
    monkeypatch.setattr(inference, "packing_works", packed.packing_works.__wrapped__)
    found = Predictor(segmenter, 0, 10, mixed_precision=False)(noise())["instances"]
    assert_same_instances(found, expected)


def test_predictors_share_a_module_and_leave_it_as_it_was(segmenter):
    model = load_model(segmenter).train()
    before = {key: value.clone() for key, value in model.state_dict().items()}
    first = Predictor(model, 0, 10, mixed_precision=False)
    expected = first(noise())["instances"]
    second, third = (Predictor(m, 0, 4, mixed_precision=False) for m in (model, first.model))
    Predictor(model)
    assert_same_instances(first(noise())["instances"], expected)
    for other in (second, third):
        assert_same_instances(other(noise())["instances"], expected[:4])
    assert model.training and all(parameter.requires_grad for parameter in model.parameters())
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    with pytest.raises(UserError, match="another Predictor's"):
        Inference(first.model, torch.device("meta"))


@pytest.mark.parametrize("name", [None, "surgscene://tafe_rt"])
def test_the_shipped_model_gives_what_its_first_release_gave(name):
    predictor = Predictor(name, threshold=0, max_instances=3, mixed_precision=False)
    found = predictor(draw_scene(np.random.default_rng(0))[0])["instances"]
    assert [predictor.classes[index] for index in found.pred_classes] == ["tool"] * 3
    assert found.scores.tolist() == pytest.approx([0.9171, 0.6356, 0.0941], abs=2e-3)
    assert found.pred_masks.sum((1, 2)).tolist() == pytest.approx([2532, 390, 99], abs=5)
    boxes = [[45, 0, 165, 66], [64, 56, 96, 128], [66, 66, 87, 103]]
    np.testing.assert_allclose(found.pred_boxes.tensor, boxes, atol=1)


def test_semantic_outputs():
    both = Predictor.from_config("generated/tafe_tiny", overrides=["model.sem_seg=true"])(noise())
    assert both["sem_seg"].shape == (4, 48, 64) and "instances" in both
    result = Predictor.from_config("generated/tafe_semantic_tiny")(noise())
    regions = result["instances"]
    assert torch.equal(
        (regions.pred_masks * regions.pred_classes[:, None, None]).sum(0),
        result["sem_seg"].argmax(0),
    )


def test_padding_moves_neither_masks_nor_boxes():
    geometry = Geometry(padded=(64, 64), image=(40, 60), frame=(80, 180))
    logits = -torch.ones(1, 16, 16)
    logits[0, 2:5, 3:9] = 1  # Rows 8 to 20 and columns 12 to 36 of the image.
    rows, columns = geometry.masks_to_frame(logits)[0].nonzero().T
    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == [36, 16, 108, 40]
    assert geometry.boxes_to_frame(torch.tensor([[24, 14, 24, 12]]) / 64).tolist() == [
        [36, 16, 108, 40]
    ]


@pytest.mark.parametrize(
    "frame", [np.zeros((8, 8, 3)), np.zeros((8, 8), np.uint8), np.zeros((0, 8, 3), np.uint8)]
)
def test_a_frame_of_the_wrong_kind_is_refused(segmenter, frame):
    with pytest.raises(UserError, match="frame"):
        Predictor(segmenter)(frame)


def test_a_flipped_view_of_an_array_is_a_frame(segmenter):
    predictor, view = Predictor(segmenter, threshold=0), noise(64, 96)[..., ::-1]
    assert torch.equal(
        predictor(view)["instances"].scores, predictor(view.copy())["instances"].scores
    )
