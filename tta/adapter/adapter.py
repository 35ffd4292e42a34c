"""`tta.adapt`: one contract around every method."""

import copy
import itertools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from tta.adapter import saved_state, state_values
from tta.adapter.batches import check_batch, require_one_tensor
from tta.adapter.custom import OwnMethod
from tta.adapter.normalisation import Channels, normalisation
from tta.adapter.refusals import require_met
from tta.adapter.registry import Choice, choose
from tta.adapter.undo import Undo
from tta.adapter.watch import Watch
from tta.errors import AdaptationWarning, InputError, require_seed
from tta.files import weight_hash
from tta.hardware import autocast, choose_precision
from tta.layers import anatomy, norms, outputs, trial_passes
from tta.layers.copies import keeping_off, working_copy
from tta.layers.network import Network
from tta.layers.readout import Classes, as_groups
from tta.methods.base import Learner, Method, Need
from tta.methods.options import Setting
from tta.methods.shot_offline import OfflineShot
from tta.methods.source import Source
from tta.methods.steady import Steady
from tta.replay import Replayed
from tta.snapshot import code_hash


def adapt(
    model: nn.Module,
    method: str | OwnMethod = "steady",
    protocol: str = "standard",
    seed: int = 0,
    precision: str = "float32",
    *,
    mean: Channels = None,
    std: Channels = None,
    clean_images: Tensor | None = None,
    classes: Classes = None,
    **options: Any,
) -> "Adapter":
    """Wrap a copy of `model` so that each call predicts a batch and adapts to it.

    Args:
        model: any module that returns logits. It is never changed.
        method: a name from `list_methods()`, a subclass of `Method` or `Learner`, or a function
            from N × K logits to a loss. The default is made to do no harm, whatever the stream.
        protocol: whose defaults to use: "standard", "ttab", "imagenet", "continual" or "oasis".
        seed: of everything that the method draws at random.
        precision: "float32", "bfloat16", or "auto" for the fastest that is safe here.
        mean, std: the normalisation that the images already have, for methods that augment.
            The default is what the weights carry (`model.pretrained_cfg`), else none.
        clean_images: source images ready to feed, for EATA's Fisher term and AEA's oracle.
        classes: the outputs among which to answer and adapt, as [1, 9]; logit k is then for
            `classes[k]`. A list of outputs is one class, as in [[151, 152], [281]].
        options: the method's own, such as `lr`.
    """
    choice = choose(method, protocol, options)
    return Adapter(model, choice, seed, precision, mean, std, clean_images, classes, _warn)


def shot_offline(
    model: nn.Module,
    images: Tensor,
    protocol: str = "standard",
    seed: int = 0,
    precision: str = "float32",
    *,
    mean: Channels = None,
    std: Channels = None,
    **options: Any,
) -> nn.Module:
    """Source-free domain adaptation: a copy of `model` trained by SHOT on all of `images`."""
    choice = Choice("shot_offline", OfflineShot, protocol, options)
    adapter = Adapter(model, choice, seed, precision, mean, std, None)
    adapter(images)
    return adapter.model


def count_classes(model: nn.Module, image: Tensor, dense: bool = False) -> int:
    """How many logits the model gives for an image or, if `dense`, for each of its pixels."""
    source, images = adapt(model, "source"), torch.stack([image, image])
    logits = source(images).movedim(source.class_axis, 1)
    outputs.require_a_head(source.model, images.to(source._like()))
    if (logits.ndim > 2) != dense:
        wanted = "each pixel" if dense else "the whole image"
        raise InputError(
            f"The model gives {tuple(logits.shape[1:])} values for an image. This needs logits "
            f"for {wanted}; `tta.adapt` takes either."
        )
    if not logits.softmax(1).isfinite().all():
        raise InputError("The unadapted model's logits are not finite. Check its weights.")
    return logits.shape[1]


def _logits_and_log(method: Method, images: Tensor) -> tuple[Tensor, dict[str, Any]]:
    method.log = {}
    return method(images).detach(), method.log


def _as_logged(value: Any) -> Any:
    """A method may leave a number on the GPU, which then waits only if someone reads it."""
    if not isinstance(value, Tensor):
        return value
    return value.detach() if value.ndim else value.item()


def _warn(message: str) -> None:
    warnings.warn(message, AdaptationWarning, stacklevel=4)  # at the caller's own line


class Adapter:
    """A model that adapts as it predicts. Make one with `adapt`."""

    model: nn.Module
    """The adapted copy; in CoTTA and RoTTA the student. For `eval()` mode, see `export`."""

    def __init__(
        self,
        model: nn.Module,
        choice: Choice,
        seed: int,
        precision: str,
        mean: Channels,
        std: Channels,
        clean_images: Tensor | None,
        classes: Classes = None,
        on_concern: Callable[[str], None] | None = None,  # who hears of signs of harm
        checks_images: bool = True,
        may_replay: bool = False,  # on a GPU, if the caller knows that `Replayed` can follow a step
    ) -> None:
        self._checks_images, self._may_replay = checks_images, may_replay
        self._choice, self._as_asked, self._seed = choice, choice, require_seed(seed)
        self._groups, self._on_concern = as_groups(classes), on_concern
        with torch.inference_mode(False):
            self.model = working_copy(model)
            self._source_state = copy.deepcopy(self.model.state_dict())
            self._source_extras = state_values.copied(state_values.extras_of(self.model))
        self._own_numbers = saved_state.own_numbers(self.model, choice.function)
        self._off_the_original = keeping_off(model)
        self._batch_norms = anatomy.batch_norms(self.model)
        self._recurrent = [layer for layer in self.model.modules() if isinstance(layer, nn.RNNBase)]
        self.precision = choose_precision(precision, self._like().device, self.model)
        self._mean, self._std, _ = normalisation(self.model, mean, std)
        if clean_images is not None:
            check_batch(clean_images, "clean_images")
        self._clean_images, self._usual_peak = clean_images, 0.0
        self._method: Method | None = None
        self._watch: Watch | None = None
        self._replayed: Replayed | None = None
        # The class count is unknown until a batch comes, but most mistakes can be refused now.
        require_met(choice, self._setting(classes=10, batch_size=64), self._met())
        self._show_mode()

    def __call__(self, images: Any = None, *more: Any, **keywords: Any) -> Tensor:
        """Predict a batch and adapt to it. The logits are float32 and detached."""
        require_one_tensor(images, [*more, *keywords])
        with self._working(images) as (method, x):
            if self._replayed:
                logits, method.log = self._replayed(x)
                self._look_for_harm(method, images, logits)
                return self._as_answer(logits.clone(), images)
            undo = Undo(method)
            try:
                method.log = {}
                logits = method(x)
                if not isinstance(logits, Tensor):
                    raise InputError(
                        f"{self._choice.name} returned a {type(logits).__name__}. End its "
                        "`__call__` with `return logits`."
                    )
                self._look_for_harm(method, images, logits)
            except BaseException:  # Ctrl-C too
                undo.put_back()
                raise
            return self._as_answer(logits, images)

    def _as_answer(self, logits: Tensor, images: Tensor) -> Tensor:
        return logits.detach().movedim(1, self.class_axis).to(images.device, torch.float32)

    @property
    def class_axis(self) -> int:
        """The logits' axis with the classes. It is the model's own, once a batch has come."""
        return (self._method and self._method.network.readout.class_axis) or 1

    def _look_for_harm(self, method: Method, images: Tensor, logits: Tensor) -> None:
        if not (self._on_concern and self._watch):
            return
        if concern := self._watch.concern(method, images, logits):
            self._watch = None
            self._on_concern(
                f"{self._choice.name} may be making this model worse: {concern}. The method "
                '"steady" is made for such streams. With labels, `tta compare` can tell.'
            )

    def observe(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of `self.model`, and the features that its classifier reads, without adapting.

        Norm layers work as the method has them, so a batch's statistics may still be used.
        """
        with self._working(images) as (method, x), torch.no_grad():
            if not method.network.classifier:
                raise InputError(f"observe needs {Need.CLASSIFIER.value}. Call adapter.model.")
            logits, features = method.network.with_features(x, method.mode)
            return self._as_answer(logits, images), features.to(images.device).float()

    def export(self, batches: Iterable[Tensor]) -> nn.Module:
        """A copy of the adapted model that works in `eval()` mode, with nothing from `tta`.

        If the method normalises by the batch, the copy stores the mean statistics of `batches`.
        """
        if self._method:
            options = self._method.options
        else:  # no batch has come, so any class count and batch size must do
            options = self._choice.resolve(self._setting(classes=10, batch_size=64))
        if not self._choice.method.can_be_exported(options):
            raise InputError(
                f"What {self._choice.name} learns is not in the weights, so it cannot be saved. "
                "Choose another method, such as tent; or for memo, episodic=False."
            )
        if not self._method:
            return working_copy(self.model)
        network, seen = self._method.exported(), 0
        network.model.eval()
        if self._choice.method.mode is norms.BATCH and self._batch_norms:
            for images in batches:
                check_batch(images, "batch", self._usual_peak)
                seen += len(images)
                with torch.no_grad():
                    network(images.to(self._like()), norms.training(len(images) / seen))
            if not seen:
                raise InputError("export got no batches. Give a list: a generator may be used up.")
        for layer in anatomy.batch_norms(network.model):
            layer.track_running_stats = layer.running_mean is not None
        return network.model

    def reset(self) -> None:
        """Be exactly as new: weights, optimiser, memories, averages and random state."""
        with torch.inference_mode(False):
            self.model.requires_grad_(False).load_state_dict(self._source_state)
            state_values.load_extras(self.model, state_values.copied(self._source_extras))
        self._choice, self._method, self._usual_peak = self._as_asked, None, 0.0
        self._show_mode()

    def state_dict(self) -> dict[str, Any]:
        """All that adapting has changed, as a copy that `torch.load(weights_only=True)` accepts."""
        state = self._head | {"seed": self._seed}
        if method := self._method:
            state["first_batch"] = self._first_batch
            state["usual_peak"] = self._usual_peak
            state["settings"] = self._settings(method)
            state["changed"] = state_values.changed_weights(self.model, self._source_state)
            writer = state_values.Writer(method, self._source_state, self._source_extras)
            state["memory"] = writer.attributes()
            state["extras"] = writer.extras(self.model, "model")
        return saved_state.sealed(state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue exactly as the adapter that saved `state` would have.

        This one must have the same source model, method and options. If not, it stays as it was.
        """
        saved_state.require_own(state, self._head)
        before, trained = dict(vars(self)), [p for p in self.model.parameters() if p.requires_grad]
        weights = state_values.changed_weights(self.model, self._source_state)
        extras = state_values.extras_of(self.model)
        try:
            self._load(state)
        except Exception as error:
            self.reset()
            with torch.inference_mode(False):
                state_values.load_weights(self.model, weights, self._source_state)
                state_values.load_extras(self.model, extras)
                for parameter in trained:
                    parameter.requires_grad_()
            vars(self).update(before)
            if isinstance(error, InputError):
                raise
            raise saved_state.damaged(f"{type(error).__name__}: {error}") from error

    def _load(self, state: Mapping[str, Any]) -> None:
        self.reset()
        self._seed = require_seed(state["seed"])
        if "first_batch" not in state:
            return
        kept = {name: state["settings"].get(name) for name in self._choice.method.kept_by_states}
        self._choice = replace(self._choice, options={**kept, **self._choice.options})
        with self._working(torch.zeros(state["first_batch"])) as (method, _), torch.no_grad():
            saved_state.require_same_settings(
                saved_state.settings_of(state), self._settings(method)
            )
            state_values.load_weights(self.model, state["changed"], self._source_state)
            reader = state_values.Reader(method, self._source_state)
            reader.attributes(saved_state.memory_of(state, method.network.classes))
            reader.extras(state.get("extras", {}), self.model, "model")
        self._usual_peak = float(state["usual_peak"])

    @cached_property
    def _head(self) -> dict[str, Any]:
        return {
            "format": saved_state.FORMAT,
            "method": self._choice.name,
            "code": code_hash(self._choice.function),
            "python": f"{sys.version_info.major}.{sys.version_info.minor}",
            "model": type(self.model).__name__,
            "weights": weight_hash(self._source_state),
            "numbers": self._own_numbers,
        }

    def _settings(self, method: Method) -> dict[str, Any]:
        images: dict[str, Any] = {
            "mean": self._mean.flatten().tolist(),
            "std": self._std.flatten().tolist(),
        }
        images["classes"] = self._groups and [list(group) for group in self._groups]
        return {"protocol": self._choice.protocol} | method.options.model_dump(mode="json") | images

    @property
    def log(self) -> dict[str, float]:
        """What the method noted about the last batch, such as `kept` or ReTTA's `ssm_weight`."""
        noted = self._method.log if self._method else {}
        return {name: _as_logged(x) for name, x in noted.items()}

    @property
    def options(self) -> dict[str, Any]:
        """Every option in force; before a batch, which settles the defaults, only those given."""
        return self._method.options.model_dump() if self._method else dict(self._choice.options)

    def __repr__(self) -> str:
        return f"Adapter({self._choice.name!r}, protocol={self._choice.protocol!r})"

    def _like(self) -> Tensor:
        """A tensor with the model's device and type."""
        tensors = itertools.chain(self.model.parameters(), self.model.buffers())
        return next((t for t in tensors if t.is_floating_point()), torch.empty(0))

    @contextmanager
    def _working(self, images: Tensor) -> Iterator[tuple[Method, Tensor]]:
        peak = check_batch(images, "batch", self._usual_peak) if self._checks_images else 0.0
        like, is_first = self._like(), self._method is None
        self.model.eval()
        try:
            with (
                torch.inference_mode(False),
                torch.enable_grad(),
                autocast(like.device, "float32"),
                anatomy.differentiable_in_eval(self._recurrent if like.is_cuda else []),
            ):
                # A copy, since a model may write to its input.
                x = images.detach().to(like, copy=True)
                self._method = self._method or self._start(x)
                yield self._method, x
            self._usual_peak = peak
        except BaseException:
            if is_first:  # or this batch would settle the defaults for the next
                self.reset()
            raise
        finally:
            if self._method:
                self._method._classifier_inputs = []  # they would keep the pass's graph alive
            self._show_mode()

    def _show_mode(self) -> None:
        """Make `self.model`, called directly, use batch statistics if the method does."""
        if self._choice.method.mode is norms.BATCH:
            for layer in self._batch_norms:
                layer.training, layer.track_running_stats = True, False

    def _start(self, images: Tensor) -> Method:
        mean, std = (t.to(images).clone() for t in (self._mean, self._std))
        example, self._first_batch = images[[0, -1]], list(images.shape)
        with self._off_the_original:
            network = Network(
                self.model, self.precision, mean, std, self._clean_images, example, self._groups
            )
        setting = self._setting(network.classes, len(images))
        require_met(self._choice, setting, self._met(network))
        kind = self._choice.method
        if kind is not Steady and (kind.mode is not norms.STORED or issubclass(kind, Learner)):
            trial_passes.require_batch_statistics(self.model, example.contiguous())
        harmless = kind in (Source, Steady) or kind.offline
        self._watch = None if harmless else Watch(self._source_state)
        method = kind(network, self._choice.resolve(setting), self._seed)
        replays = self._may_replay and images.is_cuda
        self._replayed = Replayed(partial(_logits_and_log, method)) if replays else None
        return method

    def _setting(self, classes: int, batch_size: int) -> Setting:
        transformer, clean = anatomy.is_transformer(self.model), self._clean_images is not None
        return Setting(classes, batch_size, transformer, bool(self._batch_norms), clean)

    def _met(self, network: Network | None = None) -> dict[Need, bool]:
        """Which needs this model meets. Those that only a batch can show are left out till then."""
        met = {
            Need.NORM: bool(anatomy.norm_parameters(self.model)),
            Need.BATCH_NORM: bool(self._batch_norms),
            Need.ROTATION_HEAD: hasattr(self.model, "rotation_logits"),
            Need.CLEAN_IMAGES: self._clean_images is not None,
        }
        if not network:
            return met
        return met | {
            Need.CLASSIFIER: bool(network.classifier),
            Need.WHOLE_IMAGE: not network.dense,
            Need.PICTURES: network.takes_pictures,
            Need.TILES: network.example.ndim == 4,
            Need.INPUT_GRADIENT: network.has_input_gradient,
        }
