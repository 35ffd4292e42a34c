from tta.methods.options import Weight
from tta.methods.roid import Roid


class Cmf(Roid):
    """ROID, pulled towards a Kalman-filtered model instead of the source.

    Lee and Chang, ICLR 2024, Section 3.
    """

    title = "CMF"

    class Options(Roid.Options):
        process_noise: Weight = 0.005

    options: Options

    def setup(self) -> None:
        super().setup()
        self.hidden = [p.clone() for p in self.source_parameters]
        self.variance = 0.0
        # The published value is for a network with 38,400 trained scalars.
        self.noise = self.options.process_noise * sum(p.numel() for p in self.parameters) / 38_400

    def after_step(self) -> None:
        self.variance = 0.99**2 * self.variance + self.noise
        trust = max((1 - self.noise) / (self.variance + 1 - self.noise), 0.89)
        trust = 1.0 if trust >= 0.9999 else trust
        self.variance *= trust
        for hidden, source, now in zip(
            self.hidden, self.source_parameters, self.parameters, strict=True
        ):
            hidden.lerp_(source, 0.01).lerp_(now, 1 - trust)
        self.move_towards(self.hidden, 1 - self.options.weight_momentum)
