import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from tta.augmentations.augmix import augmix
from tta.layers import norms
from tta.losses import entropy
from tta.methods.base import Learner, Need
from tta.methods.options import Count, LearnerOptions, by_classes


def marginal_entropy(logits: Tensor) -> Tensor:
    """The entropy of the views' mean prediction."""
    log_mean = logits.log_softmax(1).logsumexp(0, keepdim=True) - math.log(len(logits))
    return entropy(log_mean)[0]


class Memo(Learner):
    """One step on the marginal entropy over an image's AugMix views.

    Zhang et al., NeurIPS 2022, Eq. 1 and 2.
    """

    title = "MEMO"

    class Options(LearnerOptions):
        views: Count = 64
        crop_padding: Annotated[int, Field(ge=0)] | None  # None: a random resized crop
        episodic: bool = True

    options: Options
    defaults = {"trainable": "all", "crop_padding": by_classes(4, 4, None)}
    protocols = {
        "ttab": {"views": 32, "crop_padding": 2, "episodic": False},
        "imagenet": {
            "crop_padding": None,
            "optimizer": lambda s: "adamw" if s.transformer else "plain_sgd",
            "lr": lambda s: 1e-5 if s.transformer else 2.5e-4,
        },
        "continual": {"views": 32, "optimizer": "plain_sgd", "lr": 5e-3},  # the authors', on CIFAR
    }
    requires = (Need.WHOLE_IMAGE, Need.PICTURES)
    mode = norms.blended(16 / 17, unbiased=True)

    @classmethod
    def can_be_exported(cls, options: Options) -> bool:  # type: ignore[override]
        return not options.episodic

    def __call__(self, images: Tensor) -> Tensor:
        if not self.options.episodic:
            return self.learn_and_predict(images)
        logits = []
        for image in images.split(1):
            logits.append(self.learn_and_predict(image))
            self.move_towards(self.source_parameters)
            self.optimizer.state.clear()
        return torch.cat(logits)

    def learn_and_predict(self, images: Tensor) -> Tensor:
        of_views = (self.forward(self.views_of(image)) for image in images.split(1))
        losses = (self.with_terms(marginal_entropy(logits), logits) for logits in of_views)
        self.step(self.mean_gradients(losses, len(images)))
        with torch.no_grad():
            return self.forward(images)

    def views_of(self, image: Tensor) -> Tensor:
        o = self.options
        return self.network.augmented(
            image, lambda x: augmix(x[0], o.views, o.crop_padding, self.rng)
        )
