import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tta import hardware
from tta.kernels import compiler as kernels
from tta.kernels import winograd
from tta.models.architectures.resnet import CifarResNet
from tta.substitution import substituting
from tta.workers import torch_threads

CPU = torch.device("cpu")
FAST = winograd.fast_convolutions(CPU, "float32")
pytestmark = pytest.mark.skipif(not FAST, reason="needs an x86 CPU and a C compiler")


def derivatives(layer, x):
    y = layer(x)
    first = torch.autograd.grad(y.sin().sum(), [x, layer.weight], retain_graph=True)
    (dx,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
    return y, *first, *torch.autograd.grad(dx.square().sum(), [x, layer.weight])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("shape", "outputs"),
    [((5, 16, 32, 32), 16), ((11, 16, 4, 4), 32), ((3, 32, 7, 13), 16), ((8, 144, 14, 14), 256)],
)
def test_values_and_derivatives_equal_pytorchs(instructions, shape, outputs, threads):
    layer, x = nn.Conv2d(shape[1], outputs, 3, padding=1), torch.randn(shape, requires_grad=True)
    with substituting(FAST), torch_threads(threads):
        assert "_Convolution" in str(layer(x).grad_fn.next_functions[0][0])
        ours = derivatives(layer, x)
    for a, b in zip(ours, derivatives(layer.double(), x.double()), strict=True):
        assert (a - b).norm() < 1e-5 * b.norm()


@pytest.mark.parametrize(
    "change", [{"stride": 2}, {"padding": 0}, {"dilation": 2}, {"groups": 2}, {"out_channels": 24}]
)
def test_other_convolutions_are_left_to_pytorch(change):
    usual = {"in_channels": 32, "out_channels": 32, "kernel_size": 3, "padding": 1}
    layer, x = nn.Conv2d(**usual | change), torch.randn(2, 32, 8, 8)
    with substituting(FAST):
        y = layer(x)
    assert torch.equal(y, layer(x))


def test_a_wide_layer_with_few_pixels_is_left_to_pytorch():
    layer, x = nn.Conv2d(256, 256, 3, padding=1), torch.randn(2, 256, 7, 7)
    with substituting(FAST):
        y = layer(x)
    assert torch.equal(y, layer(x))


def test_without_a_compiler_pytorch_does_the_work(instructions, monkeypatch):
    monkeypatch.setattr(kernels, "_COMPILE", ("no-such-compiler",))
    assert winograd.fast_convolutions(CPU, "float32") == {}


def test_a_functional_call_with_keywords_still_works():
    x, weight = torch.randn(1, 16, 8, 8), torch.randn(16, 16, 3, 3)
    with substituting(FAST):
        y = F.conv2d(x, weight, padding=1)
    assert torch.equal(y, F.conv2d(x, weight, padding=1))


@pytest.mark.parametrize(
    ("flags", "narrow", "wide"),
    [
        ("avx2", "float32", "float32"),
        ("avx512_bf16", "float32", "bfloat16"),
        ("avx512_bf16 amx_bf16", "float32", "bfloat16"),
    ],
)
def test_what_auto_chooses(monkeypatch, flags, narrow, wide):
    monkeypatch.setattr(hardware, "_cpu_info", lambda field: flags)
    assert hardware.choose_precision("auto", CPU, CifarResNet(10)) == narrow
    assert hardware.choose_precision("auto", CPU, nn.Conv2d(256, 256, 3, padding=1)) == wide
    assert hardware.choose_precision("auto", CPU, nn.Linear(256, 256)) == "float32"


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: bytes(len(b))]
)
def test_a_damaged_library_is_rebuilt(tmp_path, monkeypatch, damage):
    def load(folder):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / folder))
        return kernels.compiled.__wrapped__("winograd", INPUTS=16, OUTPUTS=16, BLOCK=16)

    if not load("whole"):
        pytest.skip("needs a C compiler and an x86 CPU")
    (whole,) = (tmp_path / "whole").rglob("*.so")
    (damaged := tmp_path / "cut" / whole.relative_to(tmp_path / "whole")).parent.mkdir(parents=True)
    damaged.write_bytes(damage(whole.read_bytes()))
    assert load("cut").convolve and damaged.stat().st_size == whole.stat().st_size
