"""Two ways to the gradient of ReTTA's score-matching term. They give the same result.

Each takes the images, P projections for each (`v`), and each image's share of the loss. The energy
is multiplied by `scale` before it is differentiated.
"""

from contextlib import nullcontext

import torch
from torch import Tensor

from tta.derivatives import jets
from tta.derivatives.jet_mode import carrying, recomputing_blocks
from tta.derivatives.jet_rules import NoRule
from tta.derivatives.jets import Jet
from tta.derivatives.written_out import WRITTEN_OUT
from tta.layers import anatomy
from tta.layers.network import Network
from tta.layers.norms import BATCH
from tta.losses import energy
from tta.score_matching import Form, Sign, score_matching

RECOMPUTE_ABOVE = 2**21  # values in a batch, such as 14 images at 224 px


def by_definition(
    network: Network,
    images: Tensor,
    v: Tensor,
    shares: Tensor,
    form: Form,
    sign: Sign,
    scale: float = 1.0,
) -> Tensor:
    """The loss, by differentiating backwards twice. Any model will do."""
    x = images.detach().requires_grad_()
    log_density = -scale * (energy(network(x, WRITTEN_OUT)) * (shares > 0)).sum()
    return (shares * score_matching(log_density, x, v, form, sign)).sum()


def by_jets(
    network: Network,
    images: Tensor,
    v: Tensor,
    shares: Tensor,
    form: Form,
    sign: Sign,
    scale: float = 1.0,
) -> Tensor:
    """A loss with the same gradient, at about half the cost. It may raise `NoRule`.

    Along the path x + t·v + t²·u/2, the derivatives of log p are v·s and q + u·s, where s is the
    score. Each form's square term has the gradient of u·s, for some constant u.
    """
    independent = not anatomy.batch_norms(network.model)
    equal_or_left_out = (shares == 0) | (shares == shares.max())
    if network.squashing or not (independent or equal_or_left_out.all()):
        raise NoRule  # with BatchNorm the samples' terms mix, so they need equal shares
    if independent and (form, sign) == ("ssm", "corrected"):  # v·s comes free, and needs no s
        paths = (_log_density(network, Jet(images, p, torch.zeros_like(p))) for p in v)
        losses = [path.second + scale * path.first.square() / 2 for path in paths]
    else:
        score, factor = _score(network, images, shares > 0), 1 if sign == "corrected" else -1
        bends = (factor * scale * _slope_of_square(score, p, form, sign) for p in v)
        paths = (_log_density(network, Jet(images, p, u)) for p, u in zip(v, bends, strict=True))
        losses = [factor * path.second for path in paths]
    return scale * (shares * torch.stack(losses).mean(0)).sum()


def _score(network: Network, images: Tensor, used: Tensor) -> Tensor:
    x = images.clone().requires_grad_()
    log_density = -(energy(network(x, BATCH)) * used).sum()
    (score,) = torch.autograd.grad(log_density, x, materialize_grads=True)
    return score * used.view(-1, *[1] * (x.ndim - 1))


def _slope_of_square(score: Tensor, v: Tensor, form: Form, sign: Sign) -> Tensor:
    """The derivative by s of ½‖s‖², of ½ Σ (vᵢsᵢ)² or of ½ (v·s)²."""
    if form != "ssm":
        return score
    if sign == "printed":
        return v.square() * score
    return v * (v * score).sum(tuple(range(1, v.ndim)), keepdim=True)


def _log_density(network: Network, path: Jet) -> Jet:
    """−E of each sample, with its derivatives along the path."""
    carrier, results = carrying(), []

    def forward(images: Tensor) -> Tensor:
        # In the layout that the network gave the images.
        start = carrier.value_of(path.map(lambda part: torch.empty_like(images).copy_(part)))
        large = images.numel() > RECOMPUTE_ABOVE
        with carrier, recomputing_blocks(network.model) if large else nullcontext():
            logits = network.readout(anatomy.logits_of(network.model(start)))
        results.append(carrier.jet_of(logits))
        return logits

    network(path.value, {}, forward)
    if not isinstance(results[0], Jet):
        raise NoRule
    return jets.logsumexp(results[0], 1).map(Tensor.flatten)
