import pytest
import torch
from transformers import Mask2FormerConfig
from transformers.models.mask2former.modeling_mask2former import Mask2FormerLoss

from surgscene.errors import UserError
from surgscene.modeling.query.criterion import SetCriterion
from surgscene.modeling.query.denoising import ContrastiveDenoising, Denoising
from surgscene.modeling.query.losses import BoxLoss, FocalClassLoss, MaskLoss, SoftmaxClassLoss
from surgscene.modeling.query.structures import QueryOutputs, Target, paint
from surgscene.ops.masks import resize_maps


def blobs(count):
    return resize_maps(torch.randn(1, count, 4, 4), (32, 48))[0] > 0.3


def case():
    found = QueryOutputs(
        torch.randn(3, 2, 7, 5), None, None, torch.randn(3, 2, 7, 6), torch.randn(2, 6, 8, 12)
    )
    return found, [Target(torch.randint(4, (n,)), torch.rand(n, 4), blobs(n)) for n in (3, 2)]


def test_the_loss_equals_the_transformers_reference(monkeypatch):
    found, targets = case()
    points = torch.rand(600, 2)  # Both draw these for every mask.
    monkeypatch.setattr(torch, "rand", lambda n, count, _, **__: points[:count].repeat(n, 1, 1))
    ours = SetCriterion(SoftmaxClassLoss(), MaskLoss(points=200))(found, targets)

    weights = {"loss_cross_entropy": 2.0, "loss_mask": 5.0, "loss_dice": 5.0}
    peer = Mask2FormerLoss(Mask2FormerConfig(num_labels=4, train_num_points=200), weights)
    labels = [t.masks.float() for t in targets], [t.classes for t in targets]
    stages = [
        peer(paint(k, found.mask_features), x, *labels)
        for k, x in zip(found.kernels, found.logits, strict=True)
    ]
    for (name, weight), loss in zip(weights.items(), ours.values(), strict=True):
        assert loss.item() == pytest.approx(weight * sum(s[name] for s in stages).item(), rel=1e-4)


def test_labels_under_ignored_pixels_do_not_matter():
    found, targets = case()

    def loss():
        torch.manual_seed(1)
        return sum(SetCriterion(SoftmaxClassLoss(), MaskLoss(points=200))(found, targets).values())

    targets[0].ignore = torch.zeros(32, 48, dtype=torch.bool)
    targets[0].ignore[:, :20] = True
    before = loss()
    targets[0].masks[:, :, :20] ^= True
    assert loss() == pytest.approx(before.item())
    targets[0].masks[:, :, 20:] ^= True
    assert loss() != pytest.approx(before.item())


def test_box_and_focal_losses_by_hand():
    target = Target(torch.tensor([0]), torch.tensor([[0.5, 0.5, 0.2, 0.2]]))
    boxes = torch.tensor([[0.1, 0.1, 0.1, 0.1], [0.6, 0.5, 0.2, 0.2]]).view(1, 1, 2, 4)
    losses = SetCriterion(FocalClassLoss(4), boxes=BoxLoss())(
        QueryOutputs(torch.zeros(1, 1, 2, 1), None, boxes), [target]
    )
    # One positive and one negative at p = 0.5; the second box is 0.1 off, with IoU 1/3.
    expected = {
        "loss_class": 4 * (0.25 + 0.75) * 0.25 * 0.693147,
        "loss_box": 0.5,
        "loss_giou": 2 * 2 / 3,
    }
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, rel=1e-4)


def test_class_queries_take_an_object_of_their_own_class():
    found, targets = case()
    targets[0].classes = torch.tensor([3, 1, 3])
    match = SetCriterion(SoftmaxClassLoss(), MaskLoss(points=50), class_queries=True).match(
        found, targets
    )[0]
    assert (match[:, 1] == 1).all() and (match[:, [0, 2]] == 3).any(1).all()


def test_a_quality_score_is_best_at_the_quality():
    logits = torch.tensor([0.3, 0.7]).log().view(1, 1, 1, 2).requires_grad_()
    SoftmaxClassLoss()(
        logits, torch.zeros(1, 1, 1, dtype=torch.long), torch.full((1, 1, 1), 0.3), 1
    ).backward()
    assert logits.grad.abs().max() < 1e-6


def test_more_objects_than_queries_are_refused():
    found, _ = case()
    targets = [Target(torch.zeros(8, dtype=torch.long), torch.rand(8, 4), blobs(8))] * 2
    with pytest.raises(UserError, match="8 objects"):
        SetCriterion(SoftmaxClassLoss()).match(found, targets)


def test_no_query_sees_another_denoising_group():
    noisy = Denoising("abcd", 8, queries=6)(case()[1])
    allowed = noisy.allowed(ordinary=2).int().tolist()
    assert (
        allowed
        == [[1, 1, 1, 0, 0, 0, 1, 1]] * 3 + [[0, 0, 0, 1, 1, 1, 1, 1]] * 3 + [[0] * 6 + [1, 1]] * 2
    )


def test_contrastive_negatives_lie_further_than_positives():
    box = torch.tensor([[0.5, 0.5, 0.2, 0.2]])
    boxes = ContrastiveDenoising("ab", 8, queries=50)([Target(torch.tensor([1]), box)]).boxes.view(
        50, 2, 4
    )
    left_edge_moved = (boxes[..., 0] - boxes[..., 2] / 2 - 0.4).abs()
    assert left_edge_moved[:, 0].max() <= 0.04 <= left_edge_moved[:, 1].min()
