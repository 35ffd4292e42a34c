"""Faster float32 3 × 3 convolutions on x86 CPUs.

PyTorch multiplies directly, which takes about twice as long as the kernel in `winograd.c`. On
other hardware, or with no C compiler, PyTorch's own convolution runs.
"""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

from tta.kernels import small_maps
from tta.kernels.compiler import compiled, suits
from tta.substitution import Substitutes

_NARROW, _WIDEST = 128, 512  # channels
_CHANNELS_PER_TILE = 3  # with fewer tiles of 4 × 4 pixels, transforming the filters eats the gain
_BLOCK = 16  # tiles at a time: few enough to stay in cache, enough to repay reading the filters

# A filter g becomes G g Gᵀ; on flattened filters that is one 36 × 9 matrix.
_G = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
_FILTER_TRANSFORM = torch.kron(_G, _G).float() / 24**2


class _Shape(ctypes.Structure):
    _fields_ = [(name, ctypes.c_ssize_t) for name in ("images", "height", "width", "threads")]


def fast_convolutions(
    device: torch.device, precision: str, other_layers: Callable[..., Tensor] = torch.conv2d
) -> Substitutes:
    """The substitute for `torch.conv2d` where ours are the faster, else nothing."""
    ours = partial(_conv2d, partial(small_maps.conv2d, other_layers))
    return {torch.conv2d: ours} if _available(device, precision) else {}


def does_most_of(model: nn.Module) -> bool:
    """Whether most of the model's weights are in narrow layers that this kernel takes on."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)]
    taken = sum(
        c.weight.numel()
        for c in layers
        if _suits(c.weight, (c.stride, c.padding, c.dilation, c.groups), _NARROW)
    )
    most = 2 * taken > sum(parameter.numel() for parameter in model.parameters())
    return most and _available(torch.device("cpu"), "float32")


def _available(device: torch.device, precision: str) -> bool:
    return (device.type, precision) == ("cpu", "float32") and _kernel(16, 16) is not None


def _kernel(inputs: int, outputs: int) -> ctypes.CDLL | None:
    return compiled("winograd", INPUTS=inputs, OUTPUTS=outputs, BLOCK=_BLOCK)


def _conv2d(other_layers: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    if len(args) != 7 or not _qualifies(*args):  # nn.Conv2d passes all seven by position
        return other_layers(*args, **kwargs)
    x, weight, bias = args[:3]
    y = _Convolution.apply(x, weight)
    return y if bias is None else y + bias[:, None, None]


def _suits(weight: Tensor, geometry: tuple[object, ...], widest: int) -> bool:
    return (
        geometry == ((1, 1), (1, 1), (1, 1), 1)  # stride, padding, dilation, groups
        and weight.shape[2:] == (3, 3)
        and all(channels % 16 == 0 and channels <= widest for channels in weight.shape[:2])
    )


def _qualifies(x: Tensor, weight: Tensor, bias: Tensor | None, *geometry: object) -> bool:
    tiles = x.numel() // weight.shape[1] // 16
    return (
        _suits(weight, geometry, widest=min(_CHANNELS_PER_TILE * tiles, _WIDEST))
        and x.ndim == 4
        and x.shape[1] == weight.shape[1]
        and min(x.shape[2:]) >= 4
        and suits(x, weight)
        and _kernel(weight.shape[1], weight.shape[0]) is not None
        and _kernel(weight.shape[0], weight.shape[1]) is not None  # for the input's gradient
    )


class _Convolution(torch.autograd.Function):
    """Its input gradient is again this convolution, so derivatives of any order follow."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x if weight.requires_grad else None, weight)
        outputs = len(weight)
        filters = _FILTER_TRANSFORM @ weight.permute(2, 3, 1, 0).reshape(9, -1)
        size = (len(x), outputs, *x.shape[2:])
        y = torch.empty(size, dtype=x.dtype, device=x.device, memory_format=torch.channels_last)
        _call("convolve", x, outputs, filters, y)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors
        for_input, for_weight = ctx.needs_input_grad
        dx = _Convolution.apply(dy, weight.flip(2, 3).transpose(0, 1)) if for_input else None
        return dx, _weight_gradient(x, weight, dy) if for_weight else None


def _weight_gradient(x: Tensor, weight: Tensor, dy: Tensor) -> Tensor:
    if torch.is_grad_enabled():  # someone will differentiate the result
        return conv2d_weight(x, weight.shape, dy, padding=1)
    outputs, inputs = weight.shape[:2]
    per_thread = x.new_zeros(torch.get_num_threads(), 36, inputs * outputs)
    _call(
        "filter_gradient", x, outputs, dy.contiguous(memory_format=torch.channels_last), per_thread
    )
    gradient = _FILTER_TRANSFORM.T @ per_thread.sum(0)
    return gradient.view(3, 3, inputs, outputs).permute(3, 2, 0, 1)


def _call(function: str, x: Tensor, outputs: int, operand: Tensor, result: Tensor) -> None:
    images, inputs, height, width = x.shape
    scratch = x.new_empty(torch.get_num_threads() * _BLOCK * (36 * (inputs + outputs) + 16))
    x = x.contiguous(memory_format=torch.channels_last)
    pointers = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, operand, result, scratch))
    shape = _Shape(images, height, width, torch.get_num_threads())
    getattr(_kernel(inputs, outputs), function)(shape, *pointers)
