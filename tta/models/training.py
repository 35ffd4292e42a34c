"""Source training: classification with the rotation task beside it, resumable after any epoch."""

import functools
import math
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer
from tqdm import tqdm

from tta.augmentations.batches import crop_and_flip, crop_and_jitter, rotate, seeded_globally
from tta.data.dataset import VOID
from tta.data.datasets import DATASETS
from tta.data.images import LabelledImages, to_input
from tta.errors import InputError
from tta.files import atomic_write
from tta.hardware import autocast
from tta.kernels import fast_convolutions
from tta.layers import norms
from tta.models.architectures.backbones import on_backbone, statistics, upsampled
from tta.models.architectures.resnet import CifarResNet
from tta.models.architectures.vit import small_vit
from tta.models.muon import Muon
from tta.models.recipes import Recipe
from tta.replay import Replayed
from tta.substitution import substituting


def untrained_model(recipe: Recipe, pretrained: bool = False) -> nn.Module:
    """With `pretrained`, a backbone gets its published weights, which may be a download."""
    dataset = DATASETS[recipe.dataset]
    with seeded_globally(recipe.seed):
        if recipe.backbone:
            return on_backbone(recipe, pretrained and recipe.fine_tuned)
        if recipe.width:
            return small_vit(dataset.classes, dataset.side, recipe.blocks, recipe.width)
        return CifarResNet(dataset.classes, recipe.blocks, recipe.norm, bool(recipe.rotations))


def train(
    recipe: Recipe, examples: LabelledImages, state_file: Path, device: torch.device, precision: str
) -> nn.Module:
    """Train by `recipe`, continuing from `state_file` and saving to it after every epoch."""
    model = untrained_model(recipe, pretrained=True)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer, parameters = _optimizer(model, recipe), list(model.parameters())
    done = _resume(state_file, recipe, model, optimizer) if state_file.exists() else 0
    per_epoch = math.ceil(len(examples[: recipe.images_per_epoch]) / recipe.batch_size)
    steps = recipe.epochs * per_epoch

    weights = _class_weights(recipe, examples).to(device) if recipe.balanced else None
    mean, std = (torch.tensor(values, device=device) for values in statistics(recipe))
    loss = functools.partial(_loss, recipe, weights, mean, std, precision)
    images, labels = (torch.from_numpy(x).to(device) for x in (examples.images, examples.labels))

    def gradients_of(images: Tensor, labels: Tensor) -> Sequence[Tensor]:
        """The mean over the batch's shards. Only the first moves the running statistics."""
        count, total = recipe.shards, [torch.zeros_like(p) for p in parameters]
        for k in range(count):
            shard = loss(model, images[k::count], labels[k::count], momentum=0 if k else 0.1)
            torch._foreach_add_(total, torch.autograd.grad(shard, parameters))
        return torch._foreach_div(total, count)

    replays = device.type == "cuda" and not recipe.backbone  # timm's models may draw random numbers
    backward = Replayed(gradients_of) if replays else gradients_of
    with tqdm(desc="training", total=steps, initial=done * per_epoch, mininterval=1) as bar:
        for epoch in range(done, recipe.epochs):
            if epoch == recipe.restart_epoch:
                optimizer.state.clear()
            batches = _epoch(recipe, images, labels, epoch)
            for step, batch in enumerate(batches, start=epoch * per_epoch):
                for parameter, gradient in zip(parameters, backward(*batch), strict=True):
                    parameter.grad = gradient
                for group in optimizer.param_groups:
                    group["lr"] = group.get("share", 1) * recipe.lr_at((step + 0.5) / per_epoch)
                optimizer.step()
                bar.update()
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            with atomic_write(state_file) as file:
                torch.save({"recipe": asdict(recipe), "epochs_done": epoch + 1, **state}, file)
    return model.eval()


def _optimizer(model: nn.Module, recipe: Recipe) -> Optimizer:
    usual = AdamW if recipe.transformer else functools.partial(SGD, momentum=0.9)
    optimise = Muon if recipe.muon else usual
    return optimise(_groups(model, recipe), recipe.lr, weight_decay=recipe.weight_decay)


def _groups(model: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    if not recipe.backbone_share:
        return [{"params": list(model.parameters())}]
    new = [p for m in model.modules() if isinstance(m, nn.Linear) for p in m.parameters()]
    taken = set(new)
    rest = [p for p in model.parameters() if p not in taken]
    return [{"params": new}, {"params": rest, "share": recipe.backbone_share}]


def _epoch(
    recipe: Recipe, all_images: Tensor, all_labels: Tensor, epoch: int
) -> Iterator[tuple[Tensor, Tensor]]:
    # A generator per epoch: a resumed run draws what an unbroken one would, on any device.
    generator = torch.Generator().manual_seed(recipe.seed * 1000 + epoch)
    order = torch.randperm(len(all_labels), generator=generator)[: recipe.images_per_epoch]
    for batch in order.to(all_images.device).split(recipe.batch_size):
        images, labels = all_images[batch].permute(0, 3, 1, 2), all_labels[batch]
        if recipe.jitter:
            images = crop_and_jitter(images, generator)
        elif recipe.crop_and_flip and recipe.output_stride:  # the mask moves with its frame
            both = crop_and_flip(torch.cat([images, VOID - labels[:, None]], 1), 16, generator)
            images, labels = both[:, :3], VOID - both[:, 3]  # so that the padding is void
        elif recipe.crop_and_flip:
            images = crop_and_flip(images, 4, generator)
        yield images.permute(0, 2, 3, 1), labels


def _class_weights(recipe: Recipe, examples: LabelledImages) -> Tensor:
    """Median frequency balancing, with which SegNet (Badrinarayanan et al.) learns CamVid."""
    classes = DATASETS[recipe.dataset].classes
    pixels = np.stack([np.bincount(m[m != VOID], minlength=classes) for m in examples.labels])
    frequency = pixels.sum(0) / (pixels > 0).sum(0)  # in the frames that show the class
    return torch.tensor(np.median(frequency) / frequency, dtype=torch.float32)


def _loss(
    recipe: Recipe,
    class_weights: Tensor | None,
    mean: Tensor,
    std: Tensor,
    precision: str,
    model: Any,
    images: Tensor,
    labels: Tensor,
    momentum: float,
) -> Tensor:
    device = images.device
    x = to_input(images.contiguous(), mean, std, device)
    cross_entropy = functools.partial(
        F.cross_entropy, ignore_index=VOID, label_smoothing=recipe.label_smoothing or 0.0
    )
    # The batch is shuffled, so its first images are a random few; at 4, each gets every turn.
    copies = torch.arange(max(4, round(recipe.rotations * len(x))), device=device)
    chosen = copies % len(x)
    turns = (chosen + copies // len(x)) % 4
    mode = {**fast_convolutions(device, precision), **norms.FOR_CHANNELS_LAST}
    with autocast(device, precision), substituting({**mode, **norms.training(momentum)}):
        class_loss = cross_entropy(upsampled(model(x), labels), labels.long(), class_weights)
        if not recipe.rotations:
            return class_loss
        rotation_loss = cross_entropy(model.rotation_logits(rotate(x[chosen], turns)), turns)
    return class_loss + recipe.rotation_weight * rotation_loss


def _resume(path: Path, recipe: Recipe, model: nn.Module, optimizer: Optimizer) -> int:
    remedy = "Delete it to train from the start."
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"The training state {path} is damaged. {remedy}") from error
    if Recipe(**state["recipe"]) != recipe:
        raise InputError(f"The training state {path} follows another recipe. {remedy}")
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return state["epochs_done"]


@torch.no_grad()
def clean_error(model: nn.Module, recipe: Recipe, examples: LabelledImages) -> float:
    """Percent of `examples`, or of their labelled pixels, that the model gets wrong, in float32."""
    device, normalisation = next(model.parameters()).device, statistics(recipe)
    batches = torch.from_numpy(examples.images).split(recipe.batch_size)
    logits = (model(to_input(batch, *normalisation, device)) for batch in batches)
    predicted = torch.cat([upsampled(z, examples.labels).argmax(1).cpu() for z in logits])
    return 100 * float(np.mean(predicted.numpy() != examples.labels, where=examples.labels != VOID))
