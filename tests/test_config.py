import pytest

from surgscene.config import get_config, literal, plain
from surgscene.errors import UserError


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("train.output_dir=2024", "2024"),
        ("train.output_dir=my runs/é, (1)", "my runs/é, (1)"),
        ("train.init_checkpoint=None", None),
        ("train.init_checkpoint=timm://resnet18", "timm://resnet18"),
        ("train.max_iter=1e3", 1000),
        ("optimizer.lr=1e-5", 1e-5),
        ("model.input_size=[64, 96]", [64, 96]),
        (
            "model.network.encoder.points=2",
            2,
        ),  # An argument of the parent class, left at its default.
    ],
)
def test_overrides(override, expected):
    node = plain(get_config("generated/tafe_tiny", [override]))
    for key in override.partition("=")[0].split("."):
        node = node[key]
    assert node == expected and type(node) is type(expected)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("train.max_itr=5", "Did you mean max_iter"),
        ("trian.max_iter=5", "Did you mean train"),
        ("train.max_iter.x=5", "plain value"),
        ("train.max_iter=many", "must be a number"),
        ("train.amp.enabled=maybe", "true or false"),
        ("model.input_size=[1,", "Cannot read"),
        ("train.max_iter", "key=value"),
    ],
)
def test_a_mistyped_override_is_refused(override, cause):
    with pytest.raises(UserError, match=cause):
        get_config("generated/tafe_tiny", [override])


def test_a_mistyped_recipe_is_refused():
    with pytest.raises(UserError, match="endoscapes/tafe_r50"):
        get_config("endoscapes/tafe_r5")


def test_class_names_stay_text_in_a_config():
    config, names = get_config("generated/tafe_tiny"), ["${oc.env:HOME}", "a\\${b}", "no"]
    config.model.classes = literal(names)
    assert plain(config.model)["network"]["decoder"]["classes"] == names
