"""Looking now and then for the signs that a method is harming its model. It changes no answer."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from tta.adapter.state_values import copied, extras_of, load_extras
from tta.layers import anatomy, norms
from tta.layers.network import Network
from tta.methods.base import Method
from tta.methods.symptoms import agreement, lopsidedness, mixed_up_to

_SMALL_BATCH = 16
_FEWEST, _MOST = 48, 64  # images in one look
_SHORTEST_PAUSE, _LONGEST_PAUSE = 192, 2048  # images between looks; it grows with the stream
_ALLOWANCE = 1.5  # over `mixed_up_to`, which is for an average of several batches


class Watch:
    """A look compares a few images' answers with those of the unadapted model."""

    def __init__(self, source_state: Mapping[str, Any]) -> None:
        self.source_state = source_state
        self.seen, self.next_look = 0, 0
        self.images: list[Tensor] = []
        self.answers: list[Tensor] = []

    def concern(self, method: Method, images: Tensor, logits: Tensor) -> str | None:
        """What looks wrong after this batch, as the end of a sentence; None if nothing does."""
        network, uses_the_batch = method.network, type(method).mode is norms.BATCH
        if network.dense:
            return None
        is_first, is_due = self.seen == 0, self.seen >= self.next_look
        self.seen += len(images)
        is_small = len(images) < _SMALL_BATCH
        if is_first and is_small and uses_the_batch and anatomy.batch_norms(network.model):
            return f"it takes BatchNorm's statistics from batches of only {len(images)}"
        if not is_due:
            return None
        if self.images and self.images[0].shape[1:] != images.shape[1:]:
            self.images, self.answers = [], []
        self.images.append(images[:_MOST].detach().to(network.example, copy=True))
        self.answers.append(logits[:_MOST].argmax(1))
        if sum(map(len, self.images)) < _FEWEST:
            return None
        images, answers = torch.cat(self.images), torch.cat(self.answers)
        self.images, self.answers = [], []
        self.next_look = self.seen + min(max(self.seen, _SHORTEST_PAUSE), _LONGEST_PAUSE)

        with torch.no_grad(), _unadapted(network, self.source_state):
            source = network(images.clone(), norms.STORED)
            if uses_the_batch and _few_classes(network, images, source):
                return "a few classes fill its batches, as in a video or a sorted folder"
        return _moved_far(answers, source)


def _few_classes(network: Network, images: Tensor, source: Tensor) -> bool:
    logits, early = source, math.ceil(len(network.batch_norm_sizes) / 3)
    if early:  # noise, too, makes the source favour a few classes; this undoes that
        logits = network(images, norms.early_layers(early, 1, store=False))
    return lopsidedness(agreement(logits), network.classes) > _ALLOWANCE * mixed_up_to(early > 0)


def _moved_far(answers: Tensor, source: Tensor) -> str | None:
    confidence, before = source.softmax(1).max(1)
    if _top_share(answers) > 0.8 and _top_share(before) < 0.5:
        return "nearly all its answers are one class, and the unadapted model's are not"
    # Changing answers is the point of adapting. It is suspect when the source looks healthy.
    sure = confidence > 0.9
    if sure.float().mean() > 0.5 and lopsidedness(agreement(source), source.shape[1]) < 1:
        changed = float((answers != before)[sure].float().mean())
        if changed > 0.15:
            return f"it changes {changed:.0%} of the answers that the unadapted model is sure of"
    return None


def _top_share(classes: Tensor) -> float:
    return int(classes.cpu().bincount().max()) / len(classes)


@contextmanager
def _unadapted(network: Network, source_state: Mapping[str, Any]) -> Iterator[None]:
    """In the block the model has its source weights, which spares a second model."""
    changing = set(network.changing)
    state = network.model.state_dict(keep_vars=True).items()
    names = {t: name for name, t in state if isinstance(t, Tensor) and t in changing}
    adapted = {tensor: tensor.data for tensor, name in names.items() if name in source_state}
    extras = extras_of(network.model)  # a model may remember its passes
    try:
        load_extras(network.model, copied(extras))
        for tensor in adapted:
            tensor.data = source_state[names[tensor]].clone()
        yield
    finally:
        load_extras(network.model, extras)
        for tensor, data in adapted.items():
            tensor.data = data
