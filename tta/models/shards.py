"""The training gradient of a batch, computed in parts.

On layers as small as ResNet-26's, CPU cores do far better with a part of the batch each than
sharing every operation. The result is the same however many cores there are.
"""

import copy
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing.reduction import ForkingPickler

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tta.workers import torch_threads, worker

Loss = Callable[[nn.Module, Tensor, Tensor], Tensor]


class _Shard:
    def __init__(self, model: nn.Module, loss: Loss) -> None:
        self.model, self.loss = model, loss
        self.gradients = [torch.zeros_like(parameter) for parameter in model.parameters()]

    def __call__(self, images: Tensor, labels: Tensor) -> None:
        loss = self.loss(self.model, images, labels)
        gradients = torch.autograd.grad(loss, list(self.model.parameters()))
        torch._foreach_copy_(self.gradients, gradients)


_in_this_worker: list[_Shard] = []


def _adopt(pickled_shard: bytes) -> None:
    _in_this_worker.append(pickle.loads(pickled_shard))


def _compute(images: NDArray, labels: NDArray) -> None:
    _in_this_worker[0](torch.from_numpy(images), torch.from_numpy(labels))


@contextmanager
def sharded_backward(
    model: nn.Module, loss: Loss, count: int
) -> Iterator[Callable[[Tensor, Tensor], Sequence[Tensor]]]:
    """Yield a function that gives each parameter's mean gradient over `count` parts of a batch."""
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

        def backward(images: Tensor, labels: Tensor) -> Sequence[Tensor]:
            parts = [(images[k::count], labels[k::count]) for k in range(count)]
            pending = [
                pool.submit(_compute, *map(Tensor.numpy, parts[k])) for k, pool in pools.items()
            ]
            for k, shard in enumerate(shards):
                if k not in pools:
                    shard(*parts[k])
            for future in pending:
                future.result()
            each = zip(*(shard.gradients for shard in shards), strict=True)
            return torch._foreach_div([sum(rest, first) for first, *rest in each], count)

        yield backward
