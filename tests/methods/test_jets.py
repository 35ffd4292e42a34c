"""Score matching by jets, against its definition in float64."""

import copy
from functools import partial

import pytest
import timm
import torch
import torch.nn.functional as F
from helpers import OPEN, convnet
from torch import nn
from torchvision.models.resnet import Bottleneck, ResNet

import tta
from tta.derivatives import jets, ssm_losses
from tta.derivatives.jet_rules import NoRule
from tta.derivatives.norm_jet import norm_jet
from tta.derivatives.ssm_losses import by_definition, by_jets
from tta.hardware import peak_bytes
from tta.models.architectures.preactivation import PreActivationResNet
from tta.models.architectures.resnet import CifarResNet
from tta.workers import torch_threads

MODELS = {
    "our ResNet": lambda: CifarResNet(10, blocks=1, rotation_head=False),
    "our ResNet with GroupNorm": lambda: CifarResNet(10, 1, "group", rotation_head=False),
    "MEMO's": lambda: PreActivationResNet(10, blocks=1),
    "torchvision's": lambda: nn.Sequential(
        *list(ResNet(Bottleneck, [1, 1, 1, 1]).children())[:5],
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(256, 10),
    ),
    "timm's ViT": lambda: timm.create_model("test_vit", img_size=8, patch_size=4, depth=2),
}
FORMS = [("ssm", "corrected"), ("ssm", "printed"), ("ssm_vr", "corrected"), ("sm", "printed")]
SHARES = torch.tensor([1, 1, 0, 1, 1, 0]) / 4


def gradient(way, model, images, v, shares=SHARES, form="ssm", sign="corrected"):
    adapter = tta.adapt(model, "retta", trainable="norm", lr=0, ssm_weight=0)
    adapter(images)
    method, v = adapter._method, v * (shares > 0).view(-1, 1, 1, 1)
    loss = way(method.network, images, v.to(images), shares.to(images), form, sign)
    return torch.cat([g.flatten() for g in method.gradients(loss)]).double()


@pytest.mark.parametrize(("form", "sign"), FORMS)
@pytest.mark.parametrize("name", MODELS)
def test_jets_give_the_gradient_of_the_definition(name, form, sign):
    model, images, v = MODELS[name](), torch.randn(6, 3, 8, 8) + 1, torch.randn(2, 6, 3, 8, 8)
    for parameter in (p for p in model.parameters() if p.ndim == 1):
        nn.init.uniform_(parameter, -0.5, 1.5)
    for layer in (m for m in model.modules() if isinstance(m, nn.Linear)):
        nn.init.normal_(layer.weight, std=0.2)  # so that attention and softmax bend
    wide = copy.deepcopy(model).double()
    expected = gradient(by_definition, wide, images.double(), v, form=form, sign=sign)
    with torch_threads(2):
        ours = gradient(by_jets, model, images, v, form=form, sign=sign)
    assert expected.norm() > 1e-4
    assert (ours - expected).norm() < 1e-4 * expected.norm()


def test_gelus_jet_is_its_derivatives_along_the_path_and_has_their_gradient():
    x = torch.linspace(-5, 5, 21, dtype=torch.float64)
    start = [part.requires_grad_() for part in (x, torch.randn_like(x), torch.randn_like(x))]
    t = torch.zeros_like(x, requires_grad=True)
    value = F.gelu(start[0] + t * start[1] + t**2 / 2 * start[2])
    (first,) = torch.autograd.grad(value.sum(), t, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), t)
    torch.testing.assert_close(tuple(jets.gelu(jets.Jet(*start))), (value, first, second))
    assert torch.autograd.gradcheck(lambda *parts: tuple(jets.gelu(jets.Jet(*parts))), start)


class Doing(nn.Module):
    def __init__(self, operation):
        super().__init__()
        self.operation = operation

    def forward(self, x):
        return self.operation(x)


class Doubled(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, dy: dy * 3)


def through_a_view(x):
    x = x * 1
    x[:, :2].relu_()
    return x


def into_a_constant(x):
    y = torch.zeros_like(x)
    y[:, :2].add_(x[:, :2])
    return x + y


UNKNOWN = {
    "another activation": torch.tanh,
    "another form of one": partial(F.gelu, approximate="tanh"),
    "an unknown argument": lambda x: x.add(x, alpha=2),
    "a detached value": lambda x: x * x.detach(),
    "a backward of its own": Doubled.apply,
    "a change through a view": through_a_view,
    "a change to a constant": into_a_constant,
}


@pytest.mark.parametrize("name", UNKNOWN)
def test_what_jets_cannot_follow_is_left_to_the_definition(name):
    model = convnet(lambda width: nn.Sequential(nn.GroupNorm(2, width), Doing(UNKNOWN[name])))
    images, v = torch.randn(6, 3, 8, 8), torch.randn(1, 6, 3, 8, 8)
    with pytest.raises(NoRule):
        gradient(by_jets, model, images, v)
    adapter = tta.adapt(model, "retta", **OPEN["retta"])
    adapter(images)
    assert adapter.log["ssm_ratio"] > 0


def test_unequal_shares_need_independent_samples():
    images, v, shares = torch.randn(6, 3, 8, 8), torch.randn(1, 6, 3, 8, 8), torch.rand(6)
    with pytest.raises(NoRule):
        gradient(by_jets, MODELS["our ResNet"](), images, v, shares)
    model = MODELS["MEMO's"]()
    ours, expected = (gradient(way, model, images, v, shares) for way in (by_jets, by_definition))
    assert (ours - expected).norm() < 1e-4 * expected.norm()


def test_chunks_change_nothing(monkeypatch):
    model, images, steps = MODELS["MEMO's"](), torch.randn(7, 3, 8, 8), []
    for size in (7, 3):
        monkeypatch.setattr("tta.methods.retta._chunk_size", lambda images, size=size: size)
        adapter = tta.adapt(model, "retta", ssm_weight=1, lr=0.1, **OPEN["retta"])
        steps.append([adapter(images), adapter(images)])
    assert not torch.allclose(*steps[0], atol=1e-3)
    torch.testing.assert_close(steps[0], steps[1], atol=1e-4, rtol=1e-4)


def test_without_batch_norm_its_memory_does_not_grow_with_the_batch():
    def added(batch):
        model, images = MODELS["MEMO's"](), torch.randn(batch, 3, 16, 16)
        adapters = (tta.adapt(model, "retta", ssm_weight=w, **OPEN["retta"]) for w in (1, 0))
        with_it, without = (peak_bytes(partial(a, images), images.device) for a in adapters)
        return with_it - without

    assert added(128) < 1.2 * added(32)


@pytest.mark.parametrize(("groups", "axes"), [(None, (0, 2, 3)), (1, (1, 2, 3)), (4, (2, 3))])
def test_a_norms_jet_is_its_derivatives_and_has_their_gradient(groups, axes):
    parts = [torch.randn(3, 4, 2, 2, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    layer = [torch.randn(4, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    scaled = jets.standardised(jets.Jet(*parts), axes, 0.1).map(layer[0].view(4, 1, 1).mul)

    def ours(*tensors):
        return tuple(norm_jet(jets.Jet(*tensors[:3]), groups, *tensors[3:], 0.1))

    torch.testing.assert_close(
        ours(*parts, *layer), tuple(jets.add(scaled, layer[1].view(4, 1, 1)))
    )
    assert torch.autograd.gradcheck(ours, (*parts, *layer))


@pytest.mark.parametrize("name", MODELS)
def test_recomputing_blocks_keeps_the_gradient_and_the_model(name, monkeypatch):
    model, images, v = MODELS[name](), torch.randn(6, 3, 8, 8), torch.randn(1, 6, 3, 8, 8)
    kept = gradient(by_jets, model, images, v, sign="printed")
    monkeypatch.setattr(ssm_losses, "RECOMPUTE_ABOVE", 0)
    assert torch.equal(gradient(by_jets, model, images, v, sign="printed"), kept)
    adapter = tta.adapt(model, "retta", **OPEN["retta"])
    adapter(images)
    assert not any("forward" in vars(layer) for layer in adapter.model.modules())


def test_recomputing_blocks_halves_the_memory_of_a_deep_network(monkeypatch):
    model, images = CifarResNet(10, blocks=9, rotation_head=False), torch.randn(16, 3, 16, 16)
    adapter = tta.adapt(model, "retta", **OPEN["retta"])
    kept = peak_bytes(partial(adapter, images), images.device)
    monkeypatch.setattr(ssm_losses, "RECOMPUTE_ABOVE", 0)
    assert peak_bytes(partial(adapter, images), images.device) < 0.5 * kept


@pytest.mark.parametrize(("form", "sign"), FORMS)
@pytest.mark.parametrize("name", ["our ResNet", "MEMO's"])
def test_a_scaled_energy_scales_the_curvature_once_and_the_square_twice(name, form, sign):
    model, images, v = MODELS[name](), torch.randn(6, 3, 8, 8), torch.randn(1, 6, 3, 8, 8)
    nn.init.normal_(next(p for p in model.parameters() if p.ndim == 2))
    once, twice, half = (
        gradient(partial(by_jets, scale=scale), model, images, v, form=form, sign=sign)
        for scale in (1, 2, 0.5)
    )
    square = (twice - 2 * once) / 2
    expected = (once - square) / 2 + square / 4
    defined = gradient(partial(by_definition, scale=0.5), model, images, v, form=form, sign=sign)
    assert all((found - expected).norm() < 1e-3 * expected.norm() for found in (half, defined))
    assert (half - once / 2).norm() > 1e-2 * expected.norm()
