"""TENT on networks that we did not choose, against the plain loop of other code bases."""

import copy

import pytest
import timm
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import tta
from tta.adapter.adapter import count_classes
from tta.losses import entropy

NORMS = {
    "batch": nn.BatchNorm2d,
    "group": lambda width: nn.GroupNorm(2, width),
    "instance": lambda width: nn.InstanceNorm2d(width, affine=True),
}
BLOCKS = st.tuples(
    st.sampled_from([4, 16, 32]),  # 16 and 32 take the kernels
    st.sampled_from([1, 3]),
    st.sampled_from(sorted(NORMS)),
    st.sampled_from([nn.Tanh, nn.GELU, nn.SiLU]),  # smooth, so that rounding flips nothing
    st.booleans(),
)


class Residual(nn.Sequential):
    def forward(self, x):
        y = super().forward(x)
        return x + y if x.shape == y.shape else y


class Head(nn.Linear):
    def __init__(self, width, views):
        super().__init__(width * 4, 5)
        self.views = views

    def forward(self, x):
        x = nn.functional.adaptive_avg_pool2d(x, 2)
        return super().forward(x.view(len(x), -1) if self.views else x.flatten(1))


def plain_tent(model, batches, lr):
    model, trained = copy.deepcopy(model).eval().requires_grad_(False), []
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d | nn.GroupNorm | nn.InstanceNorm2d):
            trained += layer.train().requires_grad_().parameters()
    optimizer, answers = torch.optim.SGD(trained, lr, momentum=0.9), []
    for batch in batches:
        answers.append(logits := model(batch))
        optimizer.zero_grad()
        entropy(logits).mean().backward()
        optimizer.step()
    return torch.stack(answers).detach()


@given(
    blocks=st.lists(BLOCKS, min_size=1, max_size=3),
    channels=st.sampled_from([1, 3]),
    size=st.tuples(st.integers(1, 5), st.integers(4, 9), st.integers(4, 9)),
    views=st.booleans(),
    end=st.sampled_from([nn.Identity(), nn.Softmax(1), nn.LogSoftmax(1)]),
)
def test_a_random_network(blocks, channels, size, views, end):
    torch.manual_seed(0)
    layers, inputs = [], channels
    for width, kernel, norm, activation, residual in blocks:
        parts = nn.Conv2d(inputs, width, kernel, padding=kernel // 2), NORMS[norm](width)
        layers.append((Residual if residual else nn.Sequential)(*parts, activation(), nn.Dropout()))
        inputs = width
    model = nn.Sequential(*layers, Head(inputs, views))
    batches = torch.randn(3, size[0], channels, *size[1:])
    adapter = tta.adapt(nn.Sequential(model, end), "tent", lr=0.3)
    ours, plain = torch.stack([*map(adapter, batches)]), plain_tent(model, batches, 0.3)
    torch.testing.assert_close(ours, plain, atol=1e-3, rtol=0)


TIMM = [
    "resnet18",
    "resnet50",
    "resnext26ts",
    "seresnet18",
    "resnet50_gn",
    "resnetv2_50",
    "densenet121",
    "vgg11_bn",
    "efficientnet_b0",
    "tf_efficientnetv2_b0",
    "mobilenetv2_050",
    "mobilenetv3_small_100",
    "regnety_002",
    "ghostnet_050",
    "convnext_atto",
    "convnextv2_atto",
    "vit_tiny_patch16_224",
    "deit_tiny_distilled_patch16_224",
    "levit_128s",
    "swin_tiny_patch4_window7_224",
    "mobilevit_xxs",
    "mixer_s32_224",
    "repvgg_a0",
    "legacy_xception",
]
TORCHVISION = [
    "resnet18",
    "googlenet",
    "inception_v3",
    "densenet121",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "efficientnet_b0",
    "shufflenet_v2_x0_5",
    "mnasnet0_5",
    "regnet_y_400mf",
    "convnext_tiny",
    "swin_t",
    "vit_b_32",
]
WITHOUT_NORMS = ["alexnet", "squeezenet1_1"]


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning:tta")
@pytest.mark.parametrize(
    ("library", "name"),
    [("timm", name) for name in TIMM] + [("torchvision", n) for n in TORCHVISION + WITHOUT_NORMS],
)
def test_a_common_classifier_raises_no_false_alarm(library, name):
    if library == "timm":
        model = timm.create_model(name)
    else:
        quickly = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
        model = torchvision.models.get_model(name, **quickly)
    images = torch.randn(2, 3, 224, 224)
    assert count_classes(model, images[0]) == 1000
    with torch.no_grad():
        expected = model.eval()(images)
    scale = float(expected.abs().max())
    torch.testing.assert_close(
        tta.adapt(model, "source")(images), expected, atol=1e-3 * scale, rtol=0
    )
    adapter = tta.adapt(model, "tent", **({"trainable": "all"} if name in WITHOUT_NORMS else {}))
    assert all(adapter(images).isfinite().all() for _ in range(2))
