from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from tta.losses import energy
from tta.methods.base import Learner, Need
from tta.methods.options import Count, LearnerOptions, Share, Weight


class Tea(Learner):
    """Test-time energy adaptation by contrastive divergence. Yuan et al., CVPR 2024, Section 3.

    L = mean E(x) − mean E(x̃), where x̃ is drawn from the model by Langevin dynamics.
    """

    title = "TEA"

    class Options(LearnerOptions):
        langevin_steps: Annotated[int, Field(ge=0)] = 20
        langevin_step_size: Weight = 0.1
        langevin_noise: Weight = 0.01
        reinit_probability: Share = 0.05
        buffer_size: Count = 10_000
        init_range: Annotated[tuple[float, float], Field(strict=False)] = (-1.0, 1.0)

    options: Options
    requires = (Need.INPUT_GRADIENT,)
    replaces_its_tensors_in = ("buffer",)

    def setup(self) -> None:
        # By slot, and only those in use: all would be 6 GB at 224 px. They stay on the CPU.
        self.buffer: dict[int, Tensor] = {}

    def __call__(self, images: Tensor) -> Tensor:
        samples = self.sample_like(images)
        logits = self.forward(images)
        contrast = energy(logits).mean() - energy(self.forward(samples)).mean()
        self.step(self.gradients(self.with_terms(contrast, logits)))
        with torch.no_grad():
            return self.forward(images)

    def sample_like(self, images: Tensor) -> Tensor:
        o, generator = self.options, self.generator
        if self.buffer and next(iter(self.buffer.values())).shape != images.shape[1:]:
            self.buffer.clear()
        slots = torch.randint(o.buffer_size, (len(images),), generator=generator).tolist()
        new = sorted(set(slots) - self.buffer.keys())
        self.buffer.update(zip(new, self.noise(len(new), images), strict=True))
        x = torch.stack([self.buffer[slot].cpu() for slot in slots])
        restarted = torch.rand(len(x), generator=generator) < o.reinit_probability
        x[restarted] = self.noise(int(restarted.sum()), images)
        x = x.to(images.device)
        if x.is_cuda and o.langevin_noise:  # a CPU would take longer over it than the GPU's steps
            seed = int(torch.randint(2**62, (), generator=generator))
            generator = torch.Generator(x.device).manual_seed(seed)
        for _ in range(o.langevin_steps):
            (slope,) = torch.autograd.grad(energy(self.forward(x.requires_grad_())).sum(), x)
            jitter = torch.randn(x.shape, generator=generator, device=generator.device).to(x)
            x = x.detach() - o.langevin_step_size * slope + o.langevin_noise * jitter
        for slot, sample in zip(slots, x.cpu(), strict=True):  # in order: a slot may repeat
            self.buffer[slot] = sample.clone()  # a view would keep its whole batch alive
        return x

    def noise(self, count: int, like: Tensor) -> Tensor:
        low, high = self.options.init_range
        uniform = torch.rand(count, *like.shape[1:], generator=self.generator)
        return (low + (high - low) * uniform).to(like.dtype)
