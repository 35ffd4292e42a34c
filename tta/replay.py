"""Replaying a step as a CUDA graph. On a small network, a GPU otherwise waits for Python."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_WARM_UP = 2  # calls, in which the optimiser and the libraries make their state


class Replayed:
    """A function of tensors on a GPU, whose kernels are recorded once and then launched as one.

    The function must not read a value back to the CPU, draw random numbers, or change anything
    but tensors in place. Its results last until the next call. Tensors of another shape than the
    first, such as a short last batch, get an ordinary call.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.calls = function, 0
        self.inputs: list[Tensor] = []
        self.graph = torch.cuda.CUDAGraph()

    def __call__(self, *tensors: Tensor) -> Any:
        device = tensors[0].device
        usual, own = torch.cuda.current_stream(device), _own_stream(device)
        own.wait_stream(usual)
        try:
            with torch.cuda.stream(own):
                return self._call(tensors, own)
        finally:
            usual.wait_stream(own)

    def _call(self, tensors: tuple[Tensor, ...], stream: torch.cuda.Stream) -> Any:
        self.inputs = self.inputs or [tensor.clone() for tensor in tensors]
        fits = [t.shape for t in tensors] == [t.shape for t in self.inputs]
        self.calls += fits
        if not fits or self.calls <= _WARM_UP:
            return self.function(*tensors)
        if self.calls == _WARM_UP + 1:
            with torch.cuda.graph(self.graph, stream=stream):
                self.results = self.function(*self.inputs)
        for recorded, tensor in zip(self.inputs, tensors, strict=True):
            recorded.copy_(tensor)
        self.graph.replay()
        return self.results


@functools.cache
def _own_stream(device: torch.device) -> torch.cuda.Stream:
    """CUDA cannot record on the default one."""
    return torch.cuda.Stream(device)
