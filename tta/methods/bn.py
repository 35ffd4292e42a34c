from tta.layers import norms
from tta.methods.base import AnyOptions, Method, Need
from tta.methods.options import Share


class Bn(Method):
    """Normalise with the test batch's statistics. Schneider et al., NeurIPS 2020, Eq. 3.

    μ = ρ·μ_stored + (1 − ρ)·μ_batch, and σ² likewise. Nothing carries over between batches.
    """

    title = "BN"

    class Options(AnyOptions):
        stored_weight: Share = 0.0
        unbiased: bool = False

    options: Options
    protocols = {"ttab": {"unbiased": True}}
    requires = (Need.BATCH_NORM,)

    def setup(self) -> None:
        if self.options.stored_weight or self.options.unbiased:
            self.mode = norms.blended(self.options.stored_weight, self.options.unbiased)
