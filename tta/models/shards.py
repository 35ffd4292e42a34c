"""The training gradient of a batch, computed in parts.

On layers as small as ResNet-26's, CPU cores do far better with a part of the batch each than
sharing every operation. The result is the same however many cores there are.
"""

import copy
import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.reduction import ForkingPickler

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tta.workers import torch_threads, worker

Loss = Callable[[nn.Module, NDArray, NDArray], Tensor]


class _Shard:
    def __init__(self, model: nn.Module, loss: Loss) -> None:
        self.model, self.loss = model, loss
        self.gradients = [torch.zeros_like(parameter) for parameter in model.parameters()]

    def __call__(self, images: NDArray, labels: NDArray) -> None:
        loss = self.loss(self.model, images, labels)
        gradients = torch.autograd.grad(loss, list(self.model.parameters()))
        for stored, gradient in zip(self.gradients, gradients, strict=True):
            stored.copy_(gradient)


_in_this_worker: list[_Shard] = []


def _adopt(pickled_shard: bytes) -> None:
    _in_this_worker.append(pickle.loads(pickled_shard))


def _compute(images: NDArray, labels: NDArray) -> None:
    _in_this_worker[0](images, labels)


@contextmanager
def sharded_backward(
    model: nn.Module, loss: Loss, count: int
) -> Iterator[Callable[[NDArray, NDArray], None]]:
    """Yield a function that sets each `.grad` to its mean over `count` parts of a batch."""
    parameters = list(model.parameters())
    # Replicas share the parameters, but only the first part moves the model's running statistics.
    replicas = [copy.deepcopy(model, {id(p): p for p in parameters}) for _ in range(1, count)]
    shards = [_Shard(replica, loss) for replica in (model, *replicas)]
    threads = torch.get_num_threads() // count
    with ExitStack() as stack:
        pools = {}
        if parameters[0].is_cpu and threads:
            stack.enter_context(torch_threads(threads))
            pools = {k: stack.enter_context(worker(threads)) for k in range(1, count)}
        for k, pool in pools.items():  # this pickler moves tensors to shared memory
            pool.submit(_adopt, bytes(ForkingPickler.dumps(shards[k]))).result()

        def backward(images: NDArray, labels: NDArray) -> None:
            parts = [(images[k::count], labels[k::count]) for k in range(count)]
            pending = [pool.submit(_compute, *parts[k]) for k, pool in pools.items()]
            for k, shard in enumerate(shards):
                if k not in pools:
                    shard(*parts[k])
            for future in pending:
                future.result()
            for index, parameter in enumerate(parameters):
                first, *rest = (shard.gradients[index] for shard in shards)
                parameter.grad = sum(rest, first) / count

        yield backward
