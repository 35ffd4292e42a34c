"""Making sure that what a model returns is its logits, and undoing a softmax or sigmoid."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tta.errors import InputError
from tta.layers import anatomy
from tta.layers.readout import Readout
from tta.substitution import Call, Substitutes, keeping_last_call

Functions = tuple[Callable[..., Any], ...]

SOFTMAXES = (
    *(F.softmax, torch.softmax, Tensor.softmax),
    *(F.log_softmax, torch.log_softmax, Tensor.log_softmax),
)
SIGMOIDS = (torch.sigmoid, Tensor.sigmoid, F.sigmoid)
_HEADS = ("fc", "head", "heads", "classifier")


def squashing_of(output: Tensor, softmaxes: list[Call], sigmoids: list[Call]) -> Functions:
    """The functions whose last input is the model's logits; none if `output` is those.

    The two lists have the last call of each kind, if there was any, in the pass that gave `output`.
    """
    for z in (z.to(output) for _, (z, *_) in softmaxes if z.shape == output.shape):
        for axis in range(1, z.ndim):
            if _close(output, z.softmax(axis)) or _close(output, z.log_softmax(axis)):
                return SOFTMAXES
    for z in (z.to(output) for _, (z, *_) in sigmoids if z.numel() == output.numel()):
        if _close(output.flatten(), z.sigmoid().flatten()):
            return SIGMOIDS
    return ()


def require_logits(
    model: nn.Module,
    to_logits: Callable[..., Tensor],
    images: Tensor,
    output: Tensor,
    squashing: Functions,
    readout: Readout,
) -> None:
    """Refuse probabilities from which the logits cannot be recovered. `output` is the images'."""
    remedy = "Make it return the logits, as they leave its classifier."
    if squashing is SIGMOIDS and readout.outputs > 1:
        raise InputError(
            f"The model ends in a sigmoid of {readout.outputs} outputs, and these methods need "
            f"logits. {remedy}"
        )
    if squashing:
        return

    def kind_of(values: Tensor) -> str:
        if readout.outputs == 1:
            return ""
        return _kind_of_distribution(values.movedim(readout.class_axis or 1, 1))

    @torch.no_grad()
    def output_for(inputs: Tensor, mode: Substitutes | None = None) -> Tensor:
        return to_logits(inputs.clone(), mode)

    # Logits may add up to one by chance, but not twice.
    if (kind := kind_of(output)) and kind_of(output_for(images + 0.1)):
        raise InputError(f"The model returns {kind}, of no single softmax. {remedy}")
    if not _is_within_0_and_1(output):
        return
    sigmoided: list[Call] = []
    output_for(images, keeping_last_call(SIGMOIDS, sigmoided, {}))
    if not sigmoided:
        return
    for layer in anatomy.last_linear_layers(model, to_logits, images)[:1]:
        with anatomy.first_row_raised(layer):  # logits would now leave that range
            if _is_within_0_and_1(output_for(images)):
                raise InputError(f"The model returns probabilities, of no single sigmoid. {remedy}")


def _is_within_0_and_1(output: Tensor) -> bool:
    return bool(output.min() >= 0 and output.max() <= 1)


def _kind_of_distribution(output: Tensor) -> str:
    total = output.sum(1)
    if (output >= 0).all() and any(_close(total, torch.full_like(total, x)) for x in (1, 100)):
        return "probabilities"
    return "log-probabilities" if _close(output.exp().sum(1), torch.ones_like(total)) else ""


def _close(first: Tensor, second: Tensor) -> bool:
    return first.allclose(second, rtol=1e-5, atol=1e-6)


def gradient_reaches_images(model: nn.Module, images: Tensor) -> bool:
    """On the way, it refuses features in the place of logits, and an earlier pass's answer."""
    start = images.detach().clone().requires_grad_()
    with torch.enable_grad(), anatomy.inputs_of(anatomy.linear_layers(model)) as read:
        try:
            output = model(start.clone())
        except RuntimeError:  # it has no gradient to follow, as when it calls `.numpy()`
            return False
        logits = anatomy.logits_of(output)
        if _feeds_another_output(logits, output, read):
            raise InputError(
                "The first thing that the model returns goes into a linear layer, so it is "
                "features. Return the logits first, or alone."
            )
        if _leads_to(start, [logits]):
            return True
    with torch.no_grad():
        other = anatomy.logits_of(model(0.5 * images.flip(0) + 0.25))
    if logits.equal(other) and len(logits.unique(dim=0)) > 1:
        raise InputError(
            "Our copy of the model gives the same logits for any images. Something in it, such as "
            "a hook, still writes to your original. Keep that as a method of the model, on `self`."
        )
    return False


def _feeds_another_output(logits: Tensor, output: Any, read: list[Tensor]) -> bool:
    others = output[1:] if isinstance(output, tuple | list) else ()
    wide = any(isinstance(x, Tensor) and x.ndim > 1 and x.shape[1] > 1 for x in others)
    return wide and _leads_to(logits, read)


def _leads_to(start: Tensor, ends: list[Tensor]) -> bool:
    """Whether any of `ends` was computed from `start`. It walks the graph, and computes nothing."""
    if not start.requires_grad:
        return False
    wanted = torch.autograd.graph.get_gradient_edge(start).node
    waiting, seen = [end.grad_fn for end in ends], set()
    while waiting:
        if (node := waiting.pop()) is wanted:
            return True
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [before for before, _ in node.next_functions]
    return False


def require_a_head(model: nn.Module, images: Tensor) -> None:
    """Refuse a network whose classifier was taken off, which returns features."""
    emptied = [
        module
        for name, module in model.named_modules()
        if getattr(module, "num_classes", None) == 0
        or (isinstance(module, nn.Identity) and name.rpartition(".")[2] in _HEADS)
    ]
    features: list[Any] = []
    hooks = [m.register_forward_hook(lambda _, __, out: features.append(out)) for m in emptied]
    with anatomy.removing(hooks), torch.no_grad():
        output = anatomy.logits_of(model(images)) if emptied else None
    if any(isinstance(x, Tensor) and output is not None and x.equal(output) for x in features):
        raise InputError(
            "The model has no classifier (as with num_classes=0, or an nn.Identity in its place), "
            "so it returns features and not classes. Give it a trained head."
        )
