"""Models as people have them."""

from functools import partial
from types import SimpleNamespace

import pytest
import timm
import torch
import torchvision
from helpers import BATCHES, OPEN, QUICK, changed, convnet, replay, state_of, tiny_vit, trained_toy
from timm.layers.grn import GlobalResponseNorm
from torch import nn

import tta

X = BATCHES[:3, :8]
METHODS = [name for name in tta.list_methods() if name != "ttt"]  # TTT needs its own head
NORMS = {
    "BatchNorm2d": nn.BatchNorm2d,
    "BatchNorm2d without statistics": partial(nn.BatchNorm2d, track_running_stats=False),
    "SyncBatchNorm": nn.SyncBatchNorm,
    "GroupNorm": partial(nn.GroupNorm, 2),
    "InstanceNorm2d": partial(nn.InstanceNorm2d, affine=True),
    "InstanceNorm2d, tracking": partial(nn.InstanceNorm2d, affine=True, track_running_stats=True),
    "timm GroupNorm": partial(timm.layers.GroupNorm, num_groups=2),
    "timm GroupNormAct": partial(timm.layers.GroupNormAct, num_groups=2),
    "timm EvoNorm2dS0": partial(timm.layers.EvoNorm2dS0, groups=2),
    "timm GlobalResponseNorm": partial(GlobalResponseNorm, channels_last=False),
    "torchvision FrozenBatchNorm2d": torchvision.ops.FrozenBatchNorm2d,
} | {
    f"timm {name}": getattr(timm.layers, name)
    for name in (
        *("BatchNormAct2d", "FrozenBatchNormAct2d", "GroupNorm1", "LayerNorm2d", "LayerNormAct2d"),
        *("RmsNorm2d", "SimpleNorm2d", "EvoNorm2dB0", "FilterResponseNormTlu2d"),
    )
}


def adapt(model, method):
    return tta.adapt(model, method, **QUICK.get(method, {}), **OPEN.get(method, {}))


def assert_runs(model, method, classes=10):
    logits = replay(adapt(model, method), X)
    assert logits.shape == (3, 8, classes) and logits.isfinite().all()


class Wrapped(nn.Module):
    """The toy, with its classifier under an odd name and a later, unused head."""

    def __init__(self, wrap=lambda logits: logits):
        super().__init__()
        layers = trained_toy()
        self.verdict, self.body, self.wrap = layers[-1], layers[:-1], wrap
        self.dropout, self.fc = nn.Dropout(0.5), nn.Linear(layers[-1].in_features, 10)

    def forward(self, x):
        features = self.dropout(self.body(x))
        self.fc(features)
        return self.wrap(self.verdict(features))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "variant",
    [
        lambda: Wrapped().train(),
        lambda: Wrapped().eval().requires_grad_(False),
        lambda: Wrapped(lambda logits: SimpleNamespace(logits=logits)),
        lambda: nn.DataParallel(Wrapped(lambda logits: {"out": logits})).cpu(),
    ],
    ids=["training, with dropout", "frozen", "output object", "DataParallel, dictionary"],
)
def test_the_wrapping_does_not_matter(method, variant):
    logits, expected = (replay(adapt(model, method), X) for model in (variant(), trained_toy()))
    # CoTTA draws its restorations in the order of the parameters.
    torch.testing.assert_close(logits, expected, atol=0.05 if method == "cotta" else 1e-5, rtol=0)


@pytest.mark.parametrize("method", ["tent", "sar", "aea", "retta"])
@pytest.mark.parametrize("norm", NORMS)
def test_any_norm_layer_is_what_trains(norm, method):
    adapter = adapt(convnet(NORMS[norm]), method)
    before = state_of(adapter.model)
    assert replay(adapter, X).isfinite().all()
    assert {key.split(".")[0] for key in changed(before, adapter.model)} == {"1", "4"}


@pytest.mark.parametrize("norm", [nn.BatchNorm1d, nn.LayerNorm, nn.RMSNorm])
@pytest.mark.parametrize("method", ["tent", "retta"])
@pytest.mark.parametrize("batch_size", [1, 8])
def test_norm_layers_on_vectors(norm, method, batch_size):
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, 8), norm(8), nn.Tanh(), nn.Linear(8, 10))
    adapter = adapt(model, method)
    assert replay(adapter, X[:, :batch_size]).isfinite().all()
    assert "2.weight" in changed(state_of(model), adapter.model)


def test_timms_batch_norm_keeps_its_activation():
    fused = convnet(timm.layers.BatchNormAct2d)
    apart = convnet(lambda channels: nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU()))
    for index in (0, 3, 8):
        apart[index] = fused[index]
    torch.testing.assert_close(*(replay(adapt(model, "tent"), X) for model in (fused, apart)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("classes", [2, 1000])
def test_two_or_a_thousand_classes(method, classes):
    assert_runs(convnet(nn.BatchNorm2d, classes), method, classes)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("bn", "rotta")])
def test_a_vision_transformer(method):
    assert_runs(tiny_vit(), method)


@pytest.mark.parametrize("method", ["aea", "t3a", "retta"])
@pytest.mark.parametrize(
    "name", ["test_resnet", "test_convnext", "test_efficientnet_gn", "mobilenetv3_small_050"]
)
def test_timm_models_with_gradient_checkpointing(name, method):
    model = timm.create_model(name, num_classes=10)
    model.set_grad_checkpointing()
    assert replay(adapt(model, method), torch.randn(2, 3, 3, 64, 64)).isfinite().all()


@pytest.mark.parametrize("method", ["aea", "retta"])
def test_torchvisions_transformer(method):
    model = torchvision.models.VisionTransformer(8, 4, 1, 2, 8, 16, num_classes=10)
    nn.init.normal_(model.heads.head.weight)
    assert_runs(model, method)


@pytest.mark.parametrize("method", ["roid", "cotta", "memo"])
def test_a_grey_model_that_carries_three_means(method):
    model = timm.create_model("test_resnet", num_classes=10, in_chans=1)
    assert adapt(model, method)(torch.rand(4, 1, 32, 32)).isfinite().all()


@pytest.mark.filterwarnings("ignore:.*weight_norm.*")
@pytest.mark.parametrize("method", ["aea", "shot", "cotta"])
def test_a_weight_normalised_classifier(method):
    model = trained_toy()
    nn.utils.weight_norm(model[-1])
    assert_runs(model, method)


def test_a_forward_that_would_reach_the_original_is_refused():
    model = trained_toy()
    model.forward = torch.autocast("cpu")(model.forward)
    with pytest.raises(ValueError, match=r"del model\.forward"):
        adapt(model, "tent")


def test_a_forward_that_cuts_the_gradient_is_explained():
    with pytest.raises(ValueError, match="No gradient reaches 4 of the 4 tensors that TENT"):
        adapt(Wrapped(torch.Tensor.detach), "tent")(X[0])


def test_a_model_that_calls_view():
    class Viewing(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.out = nn.BatchNorm2d(3), nn.Linear(192, 10)

        def forward(self, x):
            return self.out(self.norm(x).view(len(x), -1))

    assert_runs(Viewing(), "aea")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_float_types(dtype):
    logits = replay(adapt(trained_toy().to(dtype), "aea"), X.to(dtype))
    torch.testing.assert_close(logits, replay(adapt(trained_toy(), "aea"), X), atol=0.3, rtol=0)


def segmenter():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 3, 1))


@pytest.mark.parametrize("method", METHODS)
def test_dense_logits_are_adapted_or_refused(method):
    model = segmenter()
    adapter = adapt(model, method)
    if method in (
        "t3a",
        "note",
        "memo",
        "deyo",
        "nctta",
        "zerosiam",
        "cotta",
        "rotta",
        "roid",
        "cmf",
        "retta",
    ):
        with pytest.raises(ValueError, match=r"one per pixel.*can run here: source, bn, tent"):
            adapter(X[0])
    else:
        logits = replay(adapter, X)
        assert logits.shape == (3, 8, 3, 6, 6) and logits.isfinite().all()
        trains = method not in ("source", "bn", "steady")
        assert bool(changed(state_of(model), adapter.model)) == trains


def no_classifier():
    return nn.Sequential(*segmenter()[:3], nn.Flatten(), nn.AdaptiveAvgPool1d(10))


@pytest.mark.parametrize(
    ("make", "method", "reason"),
    [
        (lambda: convnet(nn.Identity), "tent", "norm layer"),
        (lambda: convnet(partial(nn.BatchNorm2d, affine=False)), "aea", "scale or shift"),
        (tiny_vit, "bn", "BatchNorm"),
        (trained_toy, "ttt", "rotation head"),
        (no_classifier, "t3a", "linear layer"),
        (no_classifier, "aea", "linear layer"),
    ],
)
def test_a_refusal_says_why_and_names_methods_that_do_run(make, method, reason):
    model = make()
    with pytest.raises(ValueError, match=f"{method} needs .*{reason}") as refusal:
        adapt(model, method)(X[0])
    able = str(refusal.value).split("can run here: ")[1].rstrip(".").split(", ")
    assert "source" in able and method not in able
    for other in able:
        assert adapt(model, other)(X[0]).isfinite().all()
