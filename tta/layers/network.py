"""A model as methods use it: images in, float32 logits out, by the fastest safe path."""

import copy
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from tta.errors import InputError
from tta.hardware import autocast
from tta.kernels import fast_convolutions
from tta.layers import anatomy, norms, outputs
from tta.layers.class_vectors import PRODUCTS, ClassVectors, find_class_vectors
from tta.layers.copies import deep_copy
from tta.layers.readout import Groups, find_readout
from tta.losses import widen
from tta.substitution import Call, Substitutes, keeping_last_call, substituting

_COMPLAINTS = (AssertionError, IndexError, ValueError)  # of layers that check their input
_ABOUT_SHAPE = re.compile(r"shape|size|dim|channel|height|width|\d-?D\b|unpack|element", re.I)


@dataclass
class Network:
    model: nn.Module
    precision: str
    mean: Tensor  # of the normalisation that the images already have, C × 1 × 1
    std: Tensor
    clean_images: Tensor | None
    example: Tensor  # two images, to learn the model's shape from
    groups: Groups | None = None  # the outputs among which it chooses
    has_augmented: bool = False

    def __post_init__(self) -> None:
        model, example = self.model, self.example.contiguous()
        self.squashing: outputs.Functions = ()
        self.class_vectors: ClassVectors | None = None
        softmaxes, sigmoids, products = list[Call](), list[Call](), list[Call]()
        mode = keeping_last_call(outputs.SOFTMAXES, softmaxes, {})
        mode = keeping_last_call(outputs.SIGMOIDS, sigmoids, mode)
        with torch.no_grad():
            output = self._first_pass(keeping_last_call(PRODUCTS, products, mode))
            if squashing := outputs.squashing_of(output, softmaxes, sigmoids):
                self.squashing = squashing
                output = self._output(example.clone())
        self.has_input_gradient = outputs.gradient_reaches_images(model, example)
        self.readout = find_readout(model, self._output, example, output, self.groups)
        outputs.require_logits(model, self._output, example, output, squashing, self.readout)
        if output.ndim == 2 and products:
            self.class_vectors = find_class_vectors(model, self._output, example, products[0])
        logits = self.readout(output)
        self.classes: int = logits.shape[1]
        self.dense = logits.ndim > 2

    def _first_pass(self, mode: Substitutes) -> Tensor:
        """It also finds whether the model takes the faster layout; one that calls `.view` won't."""

        self.channels_last, output = self.example.ndim == 4, None
        if self.channels_last:
            with suppress(RuntimeError, *_COMPLAINTS):
                output = self._output(self.example.clone(memory_format=torch.channels_last), mode)
        if output is None:
            self.channels_last = False
            with _as_input_error(self.example):
                output = self._output(
                    self.example.clone(memory_format=torch.contiguous_format), mode
                )
        if (answers := len(output) if output.ndim else 1) != len(self.example):
            raise _wrong_shape(self.example, f"it gave {answers} answers for two images")
        return output

    def __call__(
        self, images: Tensor, mode: Substitutes, function: Callable[[Tensor], Any] | None = None
    ) -> Tensor:
        """The logits of the model, or of a `function` of it, with its norm layers in `mode`."""
        if self.channels_last and images.ndim == 4:
            images = images.contiguous(memory_format=torch.channels_last)
            plain = mode.get(torch.conv2d, torch.conv2d)
            convolutions = fast_convolutions(images.device, self.precision, plain)
            mode = {**norms.FOR_CHANNELS_LAST, **mode, **convolutions}
        else:
            images = images.contiguous()
        new_shape = images.shape[1:] != self.example.shape[1:]
        with (
            _as_input_error(images) if new_shape else nullcontext(),
            autocast(images.device, self.precision),
        ):
            if function:
                with substituting(mode):
                    return anatomy.logits_of(function(images))
            output = self._output(images, mode)
            logits = self.readout(output)
        if new_shape and logits.shape[:2] != (len(images), self.classes):
            raise _wrong_shape(images, f"it gave logits of shape {tuple(output.shape)}")
        return logits

    def _output(self, images: Tensor, mode: Substitutes | None = None) -> Tensor:
        """The logits in the model's own layout."""
        squashed, products = list[Call](), list[Call]()
        mode = keeping_last_call(self.squashing, squashed, mode or {})
        if self.class_vectors:
            mode = keeping_last_call(PRODUCTS, products, mode)
        with substituting(mode):
            output = self.model(images)
        if self.class_vectors:  # so that whoever watches the classifier sees the features
            self.class_vectors.layer(self.class_vectors.features_in(products[0]))
        if squashed:  # the logits are what the last softmax or sigmoid was given
            _, arguments = squashed[0]
            output = arguments[0]
        return anatomy.logits_of(output)

    @property
    def takes_pictures(self) -> bool:
        return self.example.ndim == 4 and self.example.shape[1] in (1, 3)

    @cached_property
    def classifier(self) -> list[anatomy.LinearLayer]:
        """The linear layers that write the logits: usually one, maybe none."""
        if self.class_vectors:
            return [self.class_vectors.layer]
        last = anatomy.last_linear_layers(self.model, self._output, self.example.contiguous())
        return last if all(len(layer.weight) == self.readout.outputs for layer in last) else []

    @cached_property
    def changing(self) -> list[Tensor]:
        """The model's tensors that a step may write to. Ask only once the method is set up."""
        return [*(p for p in self.model.parameters() if p.requires_grad), *self.model.buffers()]

    @cached_property
    def batch_norm_sizes(self) -> list[int]:
        """For each BatchNorm layer of a pass, the pixels in one of its maps."""
        sizes: list[int] = []
        with torch.no_grad():
            self(self.example.clone(), norms.counting(sizes))
        return sizes

    def with_features(self, images: Tensor, mode: Substitutes) -> tuple[Tensor, Tensor]:
        """The logits, and the N × d features that the classifier reads."""
        with anatomy.inputs_of(self.classifier) as inputs:
            logits = self(images, mode)
        return logits, as_features(inputs)

    def frozen_copy(self) -> "Network":
        network = copy.copy(self)
        network.model = deep_copy(self.model).requires_grad_(False)
        for cached in ("classifier", "changing"):  # they name this model's own layers
            vars(network).pop(cached, None)
        return network

    def in_float32(self) -> "Network":
        network = copy.copy(self)
        network.precision = "float32"
        return network

    def clean_sample(self, count: int, generator: torch.Generator) -> Tensor:
        """`count` of the clean images at random, or all of them in order if there are no more."""
        images = self.clean_images
        assert images is not None  # the adapter has checked `Need.CLEAN_IMAGES`
        if len(images) > count:
            images = images[torch.randperm(len(images), generator=generator)[:count]]
        return images.detach().to(self.example, copy=True)

    def require_first_size(self, images: Tensor) -> None:
        """For methods that train on images from several batches at once."""
        if images.shape[1:] != self.example.shape[1:]:
            raise InputError(
                f"These images are {tuple(images.shape[1:])}, and those in the method's memory "
                f"{tuple(self.example.shape[1:])}. Resize them, or call reset() first."
            )

    def pixels(self, images: Tensor) -> Tensor:
        """The images with their normalisation undone."""
        mean, std = self._normalisation(images)
        return images * std + mean

    def _normalisation(self, images: Tensor) -> tuple[Tensor, Tensor]:
        is_grey = images.shape[1] == 1  # timm's grey models still carry three values
        return (self.mean.mean(), self.std.mean()) if is_grey else (self.mean, self.std)

    def augmented(self, images: Tensor, augment: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply `augment`, a function of pixels in [0, 1], to normalised images."""
        if images.ndim != 4 or images.shape[1] not in (1, 3):
            raise _wrong_shape(images, "they cannot be augmented")
        pixels, (mean, std) = self.pixels(images), self._normalisation(images)
        is_first, self.has_augmented = not self.has_augmented, True  # each look makes a GPU wait
        if is_first and (pixels.min() < -0.5 or pixels.max() > 1.5):
            warnings.warn(
                "This method augments pixels in [0, 1], and these lie far outside. Give tta.adapt "
                "the mean= and std= with which the images were normalised.",
                stacklevel=1,
            )
        return (augment(pixels) - mean) / std


def as_features(inputs: list[Tensor]) -> Tensor:
    """What the classifier's layers read, as N × d."""
    features = [widen(x.reshape(len(x), x.shape[1], -1).mean(2)) for x in inputs]
    if len({x.shape for x in features}) > 1:  # as in `anatomy.classifier_weight`
        return torch.cat(features, 1)
    return torch.stack(features).mean(0)


@contextmanager
def _as_input_error(images: Tensor) -> Iterator[None]:
    try:
        yield
    except (InputError, torch.OutOfMemoryError):
        raise
    except (RuntimeError, *_COMPLAINTS) as error:
        cause = str(error).rstrip(".")
        if _ABOUT_SHAPE.search(cause):
            raise _wrong_shape(images, cause) from error
        raise InputError(
            f"The model's own code fails: {type(error).__name__}: {cause}. Mend it, so that "
            "`model.eval()(images)` runs."
        ) from error


def _wrong_shape(images: Tensor, cause: str) -> InputError:
    one = "; `image[None]` makes a batch of one" if images.ndim == 3 else ""
    return InputError(
        f"The model fails on images of shape {tuple(images.shape[1:])}: {cause}. Give batches as "
        f"it expects them, usually N × C × H × W{one}."
    )
