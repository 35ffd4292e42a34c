from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tta.derivatives.written_out import WRITTEN_OUT
from tta.substitution import substituting

CONVOLUTIONS = {
    "strided, with a row left over": lambda: nn.Conv2d(4, 6, 3, stride=2),
    "grouped and dilated": lambda: nn.Conv2d(4, 6, 3, padding=2, dilation=2, groups=2),
    "oblong": lambda: nn.Conv2d(4, 6, (1, 3), stride=(2, 1), padding=(0, 1), bias=False),
    "same": lambda: nn.Conv2d(4, 6, 3, padding="same"),
    "reflected": lambda: nn.Conv2d(4, 6, 3, padding=1, padding_mode="reflect"),
}


def derivatives(layer, x, mode):
    x = x.clone().requires_grad_()
    with mode:
        found = [layer(x)]
    for _ in range(3):
        found += torch.autograd.grad(found[-1].sin().sum(), x, create_graph=True)
    return found


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_a_frozen_convolution_has_pytorchs_first_three_derivatives(kind, layout):
    layer = CONVOLUTIONS[kind]().double().requires_grad_(False)
    x = torch.randn(2, 4, 8, 8, dtype=float).contiguous(memory_format=layout)
    torch.testing.assert_close(
        derivatives(layer, x, substituting(WRITTEN_OUT)), derivatives(layer, x, nullcontext())
    )


def test_a_convolution_may_be_called_with_plain_integers():
    x, weight = torch.randn(2, 4, 8, 8, dtype=float), torch.randn(6, 4, 3, 3, dtype=float) / 6

    def layer(x):
        return F.conv2d(x, weight, None, 2, 1, 1, 1)

    torch.testing.assert_close(
        derivatives(layer, x, substituting(WRITTEN_OUT)), derivatives(layer, x, nullcontext())
    )


@pytest.mark.parametrize("frozen", [["weight"], []])
def test_the_parameters_that_learn_get_their_gradients(frozen):
    layer, x = nn.Conv2d(4, 6, 3).double(), torch.randn(2, 4, 8, 8, dtype=float)
    learning = [p.requires_grad_(name not in frozen) for name, p in layer.named_parameters()]
    learning = [p for p in learning if p.requires_grad]
    ours, theirs = (
        torch.autograd.grad(derivatives(layer, x, mode)[2].square().sum(), learning)
        for mode in (substituting(WRITTEN_OUT), nullcontext())
    )
    torch.testing.assert_close(ours, theirs)


def test_a_frozen_convolution_stores_no_activations():
    layer, stored = nn.Conv2d(4, 6, 3).requires_grad_(False), []
    x = torch.randn(2, 4, 8, 8, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(stored.append, id), substituting(WRITTEN_OUT):
        layer(x)
    assert not stored


def norm_layer(layer):
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, 0.5, 1.5)
    return layer


@pytest.mark.parametrize("shape", [(3, 16, 5, 7), (1, 16, 4, 4), (3, 16, 9), (3, 16)])
@pytest.mark.parametrize(("groups", "affine"), [(1, True), (2, True), (4, False)])
def test_group_norm_has_pytorchs_first_three_derivatives(groups, affine, shape):
    layer = norm_layer(nn.GroupNorm(groups, 16, affine=affine)).double()
    x = torch.randn(shape, dtype=float) + 3

    def by_the_formula(x):
        grouped = x.view(len(x), groups, -1)
        variance, mean = torch.var_mean(grouped, 2, correction=0, keepdim=True)
        y = ((grouped - mean) / (variance + layer.eps).sqrt()).view(x.shape).movedim(1, -1)
        return (y * layer.weight + layer.bias if affine else y).movedim(-1, 1)

    ours = derivatives(layer, x, substituting(WRITTEN_OUT))
    torch.testing.assert_close(ours, derivatives(by_the_formula, x, nullcontext()))
    torch.testing.assert_close(ours[0], layer(x))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("norm", [lambda: nn.GroupNorm(4, 32), lambda: nn.BatchNorm2d(32)])
def test_float32_keeps_its_digits_far_from_zero(norm, layout):
    layer = norm_layer(norm())
    x = (torch.randn(3, 32, 7, 11) + 3).contiguous(memory_format=layout)

    def all_of_them(dtype):
        found = derivatives(layer.to(dtype), x.to(dtype), substituting(WRITTEN_OUT))
        return [*found, *torch.autograd.grad(found[2].square().sum(), list(layer.parameters()))]

    for ours, exact in zip(all_of_them(torch.float32), all_of_them(torch.float64), strict=True):
        assert (ours - exact).norm() < 1e-4 * exact.norm()
