"""The base of every method. A method sees images and a model: never a label, a path or a logger."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from tta.augmentations.batches import seeded_globally
from tta.errors import InputError, some_of
from tta.layers import anatomy, norms, trial_passes
from tta.layers.network import Network, as_features
from tta.losses import as_rows, lcs, sfea, tcc
from tta.methods.options import LCS_THRESHOLD, LearnerOptions, Options, Values
from tta.substitution import Substitutes

Gradients = Sequence[Tensor]
AnyOptions = Options  # inside a method's class, `Options` names its own
Value = TypeVar("Value")
Module = TypeVar("Module", bound=nn.Module)


class Need(Enum):
    """What a method asks of its model or caller. The value completes "<method> needs …"."""

    NORM = "a norm layer with a scale or shift to train, and this model has none"
    BATCH_NORM = "BatchNorm layers, and this model has none"
    CLASSIFIER = "a linear layer that writes the logits, and this model has none"
    ROTATION_HEAD = "a rotation head (a method `rotation_logits`), and this model has none"
    WHOLE_IMAGE = "one prediction per image, and this model gives one per pixel"
    PICTURES = "N × 3 × H × W or N × 1 × H × W images to augment, and these are not"
    TILES = "N × C × H × W images, whose tiles it shuffles, and these are not"
    INPUT_GRADIENT = "the gradient by its input, and no_grad or detach in this model cuts that off"
    CLEAN_IMAGES = "`clean_images=` with these options (EATA's term is off at fisher_weight=0)"


class looked_up(Generic[Value]):
    """As `property`, but a subclass may use the name for an attribute of its own."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        self.function, self.__doc__ = function, function.__doc__

    def __get__(self, method: Any, owner: Any = None) -> Value:
        return self if method is None else self.function(method)  # type: ignore[return-value]


class Method:
    """Turns a batch into logits, and may change its own state on the way.

    Derive from this for a method that trains nothing, and write `__call__`. Declare its settings
    in a nested class `Options`, and read them from `self.options`. Draw random numbers from
    `self.generator` (PyTorch's) or `self.rng` (NumPy's). Numbers put in `self.log` go into records.
    """

    BATCH: ClassVar[Substitutes] = norms.BATCH
    """The `mode` in which BatchNorm layers use the statistics of each batch. It is the default.

    :meta hide-value:
    """
    STORED: ClassVar[Substitutes] = norms.STORED
    """The `mode` in which BatchNorm layers use the statistics that the model has stored.

    :meta hide-value:
    """

    title: ClassVar[str] = "this method"
    revision: ClassVar[int] = 1  # raise it when behaviour changes: old records stop matching
    Options: ClassVar[type[Options]] = Options
    defaults: ClassVar[Values] = {}
    protocols: ClassVar[dict[str, Values]] = {}
    requires: ClassVar[tuple[Need, ...]] = ()
    in_weights: ClassVar[bool] = True  # what it learns can be saved as the model's state
    offline: ClassVar[bool] = False  # it gets its whole stream as one batch
    # Attributes whose tensors it never writes to, so that undoing a step needs no copy of them.
    replaces_its_tensors_in: ClassVar[tuple[str, ...]] = ()
    # Options whose defaults have changed. Unless they are given, a loaded state keeps its own.
    kept_by_states: ClassVar[tuple[str, ...]] = ()
    mode: Substitutes = norms.BATCH  # of its norm layers, unless a pass names another

    def __init__(self, network: Network, options: AnyOptions, seed: int) -> None:
        self.network, self.options = network, options
        self.generator = torch.Generator().manual_seed(seed)
        self.rng = np.random.default_rng(seed)
        self.log: dict[str, float | Tensor] = {}  # figures of the last batch
        self._classifier_inputs: list[Tensor] = []
        with seeded_globally(seed):
            self.setup()
        for name, ours in {"network": network, "options": options}.items():
            if getattr(self, name) is not ours:
                raise InputError(f"`self.{name}` is the adapter's own. Give yours another name.")

    @classmethod
    def needs(cls, options: AnyOptions) -> set[Need]:
        return set(cls.requires)

    @classmethod
    def can_be_exported(cls, options: AnyOptions) -> bool:
        return cls.in_weights

    def exported(self) -> Network:
        """A copy of the network, with what has been learnt in its weights."""
        return self.network.frozen_copy()

    @looked_up
    def classes(self) -> int:
        """K, the number of logits."""
        return self.network.classes

    @looked_up
    def classifier_weight(self) -> Tensor:
        """W, the K × d weights of the linear layer that writes the logits."""
        return self.network.readout.rows(anatomy.classifier_weight(self._classifier()))

    @looked_up
    def features(self) -> Tensor:
        """The N × d numbers that the classifier read in the last `forward`, with their gradient.

        In segmentation there is a row for each pixel, as there is for the logits of `loss`.
        """
        self._classifier()
        if not self._classifier_inputs:
            raise InputError("There are no features yet. Read them after `self.forward(images)`.")
        if self.network.dense:
            return as_rows(self._classifier_inputs[0])
        return as_features(self._classifier_inputs)

    def setup(self) -> None:
        """Create whatever the method remembers. `reset` and `state_dict` then need no more code."""

    def forward(self, images: Tensor) -> Tensor:
        """The model's logits, with its norm layers in `self.mode`."""
        return self.forward_in(self.mode, images)

    def forward_in(self, mode: Substitutes, images: Tensor) -> Tensor:
        """As `forward`, in another mode."""
        with anatomy.inputs_of(self.network.classifier) as self._classifier_inputs:
            return self.network(images, mode)

    def classify(self, features: Tensor) -> Tensor:
        """The logits that the model's own last layer gives for N × d features."""
        layers = self._classifier()
        if len(layers) == 1 and isinstance(layers[0], nn.Linear):
            return self.network.readout.of_classes(layers[0](features))
        bias = sum(layer.bias for layer in layers if layer.bias is not None)
        return self.network.readout.of_classes(
            features @ anatomy.classifier_weight(layers).T + bias
        )

    def augmented(self, images: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply a function of pixels in [0, 1], such as a torchvision transform, to a batch."""
        with seeded_globally(int(self.rng.integers(2**63))):
            return self.network.augmented(images, function)

    def __call__(self, images: Tensor) -> Tensor:
        """The answer for one batch."""
        with torch.no_grad():
            return self.forward(images)

    def _classifier(self) -> list[anatomy.LinearLayer]:
        if not self.network.classifier:
            raise InputError(f"{type(self).__name__} needs {Need.CLASSIFIER.value}.")
        return self.network.classifier


_OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "sgd": partial(SGD, momentum=0.9),
    "nesterov": partial(SGD, momentum=0.9, nesterov=True),
    "plain_sgd": SGD,
    "adam": Adam,
    "adamw": partial(AdamW, weight_decay=0.01),
}
_NEEDED_TO_TRAIN = {
    "norm": {Need.NORM},
    "norm_low": {Need.NORM},
    "batch_norm": {Need.NORM, Need.BATCH_NORM},
    "feature_extractor": {Need.CLASSIFIER},
    "all": set(),
}


class Learner(Method):
    """A method that trains: by default one pass, the prediction, then a step on `loss`.

    Its options start with `lr`, `optimizer`, `trainable`, `restore_probability` and `add`.
    """

    Options: ClassVar[type[LearnerOptions]] = LearnerOptions
    options: LearnerOptions
    _has_added = False  # whether `with_terms` has ever been called

    def __init__(self, network: Network, options: LearnerOptions, seed: int) -> None:
        self.parameters = self.choose_parameters(network, options)
        self.source_parameters = [p.detach().clone() for p in self.parameters]
        groups = [{"params": self.parameters.copy()}]
        self.optimizer = _OPTIMIZERS[options.optimizer](groups, options.lr, foreach=True)
        super().__init__(network, options, seed)

    def choose_parameters(self, network: Network, options: LearnerOptions) -> list[Tensor]:
        """The tensors to train. Any that no gradient reaches are named."""
        chosen = _trainable(network, options.trainable)
        if network.class_vectors:  # they stay fixed, and so must whatever computes them
            named = network.model.named_parameters()
            image_side = {p for name, p in named if name in network.class_vectors.image_side}
            chosen = [p for p in chosen if p in image_side]
        parameters = [p.requires_grad_() for p in chosen]
        if not parameters:
            raise InputError(
                f"{self.title} finds nothing to train in this model with trainable="
                f'"{options.trainable}". Pass trainable="all", or use source.'
            )
        if unreached := trial_passes.beyond_gradients(network.model, network.example.contiguous()):
            problem = (
                f"No gradient reaches {len(unreached)} of the {len(parameters)} tensors that "
                f"{self.title} trains: {some_of(unreached)}. To train them, remove any no_grad or "
                "detach from the model's forward"
            )
            if len(unreached) == len(parameters):
                raise InputError(f"{problem}; or use source or steady.")
            warnings.warn(f"{problem}.", stacklevel=1)
        return parameters

    def train_also(self, module: Module, lr: float | None = None) -> Module:
        """In `setup`: train a module of your own with the rest, at its own rate if one is given."""
        if not isinstance(module, nn.Module):
            raise InputError(
                f"train_also got a {type(module).__name__}. Give a module, such as "
                "`nn.ParameterList([tensor])`."
            )
        for layer in module.modules():
            if "Dropout" in type(layer).__name__:  # as in the model; it would draw unseeded numbers
                layer.eval()
        like = self.network.example
        added = list(module.to(like.device, like.dtype).requires_grad_().parameters())
        self.parameters += added
        self.source_parameters += [p.detach().clone() for p in added]
        self.optimizer.add_param_group(
            {"params": added, "lr": self.options.lr if lr is None else lr}
        )
        self._also_trained = [*getattr(self, "_also_trained", []), module]  # so that it is saved
        return module

    @classmethod
    def needs(cls, options: LearnerOptions) -> set[Need]:  # type: ignore[override]
        for_lcs = {Need.CLASSIFIER} if "lcs" in (options.add or ()) else set()
        return super().needs(options) | _NEEDED_TO_TRAIN[options.trainable] | for_lcs

    def __call__(self, images: Tensor) -> Tensor:
        logits = self.forward(images)
        loss = self._as_scalar(self.loss(as_rows(logits)), logits)
        self.step(self.gradients(self.with_terms(loss, logits)))
        return logits

    def loss(self, logits: Tensor) -> Tensor:
        """From N × K logits to a scalar, or to one value for each sample."""
        raise NotImplementedError

    def with_terms(self, loss: Tensor, logits: Tensor) -> Tensor:
        """`loss` plus the terms that the option `add` names, each over all of these logits."""
        terms: dict[str, Callable[[], Tensor]] = {
            "sfea": lambda: sfea(logits),
            "lcs": lambda: lcs(logits, self.classifier_weight, LCS_THRESHOLD.of(self.classes)),
            "tcc": lambda: tcc(logits).mean(),
        }
        for name, weight in sorted((self.options.add or {}).items()):
            loss, self._has_added = loss + weight * terms[name](), True
        return loss

    def _as_scalar(self, loss: Any, logits: Tensor) -> Tensor:
        if not isinstance(loss, Tensor):
            found = f"a {type(loss).__name__}"
        elif loss.ndim > 1:
            found = f"shape {tuple(loss.shape)}"
        elif not loss.requires_grad and logits.requires_grad:
            found = f"shape {tuple(loss.shape)} with no gradient"
        else:
            count = max(loss.numel(), 1)  # a filter may have kept nothing
            return loss.sum() / count if loss.ndim else loss
        raise InputError(
            f"The loss of {self.title} returned {found}. Return a tensor computed from the logits, "
            "without detaching: a scalar, or one value per sample."
        )

    def gradients(self, loss: Tensor, retain_graph: bool = False) -> Gradients:
        """The gradient of a scalar by each of `self.parameters`."""
        if not loss.requires_grad:
            raise InputError(
                f"No gradient reaches what {self.title} trains. Compute the loss from "
                "`self.forward(images)`, without no_grad or detach."
            )
        return torch.autograd.grad(
            loss, self.parameters, retain_graph=retain_graph, materialize_grads=True
        )

    def mean_gradients(self, losses: Iterable[Tensor], count: int) -> Gradients:
        """The gradient of Σ losses / count, holding one loss's graph at a time."""
        total = [torch.zeros_like(p) for p in self.parameters]
        for loss in losses:
            torch._foreach_add_(total, list(self.gradients(loss)), alpha=1 / count)
        return total

    @torch.no_grad()
    def step(self, gradients: Gradients) -> None:
        """One step of the optimiser."""
        self._require_an_optimizer_for_each_parameter()
        if self.options.add and not self._has_added:
            raise InputError(
                f"add is {self.options.add}, but {self.title} leaves that out of its loss. In a "
                "method of your own, step on `self.with_terms(loss, logits)`."
            )
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.after_step()
        if probability := self.options.restore_probability:  # CoTTA's stochastic restoration
            for parameter, source in zip(self.parameters, self.source_parameters, strict=True):
                restored = torch.rand(parameter.shape, generator=self.generator) < probability
                restored = restored.to(parameter.device, non_blocking=True)
                parameter.copy_(torch.where(restored, source, parameter))

    def _require_an_optimizer_for_each_parameter(self) -> None:
        optimizers = (value for value in vars(self).values() if isinstance(value, Optimizer))
        held = {
            id(p) for each in optimizers for group in each.param_groups for p in group["params"]
        }
        if not held.issuperset(map(id, self.parameters)):
            raise InputError(
                f"{type(self).__name__} added to `self.parameters`, and no optimiser would move "
                "that. In `setup`, write `self.head = self.train_also(module)`."
            )

    def after_step(self) -> None:
        """Runs without gradients, between the optimiser's step and any restoration."""

    @torch.no_grad()
    def move_towards(self, targets: Sequence[Tensor], share: float = 1.0) -> None:
        """θ ← (1 − share)·θ + share·targets; exactly the targets at share 1."""
        for parameter, target in zip(self.parameters, targets, strict=True):
            parameter.copy_(target if share == 1 else parameter.lerp(target, share))


class Selection(NamedTuple):
    """The samples that a filter keeps, and their weighted entropy."""

    kept: Tensor
    weights: Tensor
    loss: Tensor


class FilteringLearner(Learner):
    """Learns from the samples that `select` keeps. With none, only an added term steps."""

    def __call__(self, images: Tensor) -> Tensor:
        logits = self.forward(images)
        rows = as_rows(logits)
        selection = self.select(images, rows)
        self.log["kept"] = float(selection.kept.float().mean())
        if self.log["kept"] or self.options.add:
            self.step(self.descent(images, rows, selection))
        return logits

    def select(self, images: Tensor, logits: Tensor) -> Selection:
        raise NotImplementedError

    def descent(self, images: Tensor, logits: Tensor, selection: Selection) -> Gradients:
        """The gradient to step with. ReTTA adds its terms here."""
        return self.gradients(self.with_terms(selection.loss, logits))


def _trainable(network: Network, which: str) -> list[nn.Parameter]:
    model = network.model
    if which in ("norm", "norm_low"):
        false_norms = trial_passes.false_norms(model, network.example)
        return anatomy.norm_parameters(model, low_only=which == "norm_low", but=false_norms)
    if which == "batch_norm":
        return [p for layer in anatomy.batch_norms(model) for p in layer.parameters(False)]
    frozen = network.classifier if which == "feature_extractor" else []
    fixed = {p for layer in frozen for p in layer.parameters()}
    return [p for p in model.parameters() if p not in fixed and p.is_floating_point()]
