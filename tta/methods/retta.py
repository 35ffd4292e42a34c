from contextlib import suppress
from typing import Literal

import torch
from torch import Tensor

from tta.derivatives.jet_rules import NoRule
from tta.derivatives.ssm_losses import by_definition, by_jets
from tta.layers import anatomy
from tta.losses import tcc
from tta.methods.base import FilteringLearner, Gradients, Need, Selection
from tta.methods.deyo import Deyo
from tta.methods.eata import Eata
from tta.methods.gradients import compared, flat
from tta.methods.options import Count, LearnerOptions, Weight
from tta.methods.sar import Sar
from tta.score_matching import Form, Sign, basis, random_projections, ssm_weight

_EXACT_TRACE_LIMIT = 256  # input values; the exact trace costs a backward pass for each


class RettaOptions(LearnerOptions):
    entropy_weight: Weight = 1.0
    ssm_weight: Weight | None = None  # λ₁; None finds it for each batch
    tcc_weight: Weight = 1.0  # λ₂
    score_matching: Form = "ssm"
    hessian_sign: Sign = "printed"
    projection: Literal["gaussian", "rademacher", "sphere"] = "gaussian"
    trace_probes: Count = 4  # for "sm" on inputs too large for the exact trace
    clamp_alpha: bool = False
    average_over: Literal["selected", "weighted", "batch"] = "batch"
    differentiate: Literal["mean"] | None = "mean"  # of those samples' energies; None is their sum


class Retta(FilteringLearner):
    """Entropy with its energy dual. Park et al., NeurIPS 2025, written from the authors' slides.

    L = L_EM + λ₁·L_SSM + λ₂·L_TCC, where a base method supplies the filter and L_EM. The slides
    number no equations; `tta.score_matching` has those for L_SSM and λ₁. Where they can be read in
    several ways, the defaults are those that give the paper's Figure 2.
    """

    title = "ReTTA"
    revision = 2
    kept_by_states = ("hessian_sign", "average_over", "differentiate")
    options: RettaOptions

    @classmethod
    def needs(cls, options: RettaOptions) -> set[Need]:  # type: ignore[override]
        matches_scores = options.ssm_weight != 0
        return (
            super().needs(options)
            | {Need.WHOLE_IMAGE}
            | ({Need.INPUT_GRADIENT} if matches_scores else set())
        )

    def setup(self) -> None:
        super().setup()
        # Apart from the base's, so that DeYO shuffles the same tiles with SSM on and off.
        self.projection_generator = torch.Generator().manual_seed(int(self.rng.integers(2**63)))

    def descent(self, images: Tensor, logits: Tensor, selection: Selection) -> Gradients:
        o = self.options
        if not selection.kept.any():  # ReTTA's terms weigh the kept samples; the base's may not
            return super().descent(images, logits, selection)
        shares = self.shares(selection)
        loss = o.entropy_weight * selection.loss + o.tcc_weight * (shares * tcc(logits)).sum()
        loss = self.with_terms(loss, logits)
        if o.ssm_weight == 0:
            self.log["ssm_weight"] = 0.0
            return self.gradients(loss)

        # These come first, so that the memory of their pass is free for score matching.
        weight = o.ssm_weight
        g_e = flat(self.gradients(selection.loss, retain_graph=True)) if weight is None else None
        rest = self.gradients(loss)
        g_ssm = self.ssm_gradients(images, shares)
        g_s = flat(g_ssm).cpu()
        if not g_s.isfinite().all():
            weight = 0.0
        elif g_e is not None:
            g_e = g_e.cpu()
            weight = ssm_weight(g_e, g_s, o.clamp_alpha)
            self.log |= compared("ssm", g_s, g_e)
        self.log["ssm_weight"] = weight or 0.0
        return torch._foreach_add(list(rest), list(g_ssm), alpha=weight) if weight else rest

    def shares(self, selection: Selection) -> Tensor:
        """Each sample's weight in the two added terms."""
        if self.options.average_over == "batch":
            return torch.full_like(selection.weights, 1 / len(selection.kept))
        shares = selection.kept.to(selection.weights) / selection.kept.sum()
        return shares * selection.weights if self.options.average_over == "weighted" else shares

    def ssm_gradients(self, images: Tensor, shares: Tensor) -> Gradients:
        used = shares > 0
        scale = 1 / int(used.sum()) if self.options.differentiate == "mean" else 1.0
        if anatomy.batch_norms(self.network.model):  # every sample shapes the statistics
            v = self.projections(images) * used.view(-1, *[1] * (images.ndim - 1))
            return self.gradients(self.ssm_loss(images, v, shares, scale))
        images, shares = images[used], shares[used]
        v, size = self.projections(images), _chunk_size(images)
        chunks = zip(images.split(size), v.split(size, 1), shares.split(size), strict=True)
        return self.mean_gradients((self.ssm_loss(*chunk, scale) for chunk in chunks), count=1)

    def ssm_loss(self, images: Tensor, v: Tensor, shares: Tensor, scale: float) -> Tensor:
        o, network = self.options, self.network.in_float32()
        with suppress(NoRule):
            return by_jets(network, images, v, shares, o.score_matching, o.hessian_sign, scale)
        return by_definition(network, images, v, shares, o.score_matching, o.hessian_sign, scale)

    def projections(self, x: Tensor) -> Tensor:
        o = self.options
        if o.score_matching != "sm":
            return random_projections(x, 1, o.projection, self.projection_generator)
        if x[0].numel() <= _EXACT_TRACE_LIMIT:
            return basis(x)
        return random_projections(x, o.trace_probes, "rademacher", self.projection_generator)


def _chunk_size(images: Tensor) -> int:
    """How many independent samples to differentiate at a time, however large the batch is."""
    if images[0].numel() <= 3 * 64 * 64:
        return 32
    return 2 if images.is_cpu else 16  # a CPU wants them in its cache, and a GPU wants work


class RettaOnDeyo(Retta, Deyo):  # type: ignore[misc]
    class Options(RettaOptions, Deyo.Options):
        base: Literal["deyo"] = "deyo"


class RettaOnEata(Retta, Eata):  # type: ignore[misc]
    class Options(RettaOptions, Eata.Options):
        base: Literal["eata"] = "eata"


class RettaOnSar(Retta, Sar):  # type: ignore[misc]
    class Options(RettaOptions, Sar.Options):
        base: Literal["sar"] = "sar"
