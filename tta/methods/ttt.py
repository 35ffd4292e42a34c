import torch
import torch.nn.functional as F
from torch import Tensor

from tta.augmentations.batches import crop_and_flip, rotate
from tta.errors import InputError
from tta.layers import norms
from tta.methods.base import Learner, Need
from tta.methods.options import Count, LearnerOptions, Share
from tta.substitution import Substitutes


class Ttt(Learner):
    """Test-time training on the rotation task, in TTAB's form. Sun et al., ICML 2020, Eq. 3.

    Only what the rotation head's loss reaches can move: the head and the shared trunk.
    """

    title = "TTT"

    class Options(LearnerOptions):
        views: Count = 32
        gate_threshold: Share = 1.0  # τ: learn from images whose p(not rotated) is below it

    options: Options
    defaults = {"trainable": "all"}
    requires = (Need.ROTATION_HEAD, Need.WHOLE_IMAGE, Need.PICTURES)
    mode = norms.STORED

    def __call__(self, images: Tensor) -> Tensor:
        if images.shape[-1] != images.shape[-2]:
            raise InputError(
                f"ttt turns images, and these are {tuple(images.shape[2:])}. Make them square."
            )
        admitted = images
        if self.options.gate_threshold < 1:
            with torch.no_grad():
                upright = self.rotation_logits(images, self.mode).softmax(1)[:, 0]
            admitted = images[upright < self.options.gate_threshold + 0.001]
        self.log["kept"] = len(admitted) / len(images)
        if len(admitted):
            self.step(self.mean_gradients(map(self.rotation_loss, admitted), len(images)))
        with torch.no_grad():
            return self.forward(images)

    def rotation_logits(self, images: Tensor, mode: Substitutes) -> Tensor:
        return self.network(images, mode, self.network.model.rotation_logits)  # type: ignore[arg-type]

    def rotation_loss(self, image: Tensor) -> Tensor:
        copies = image.expand(self.options.views, *image.shape)
        views = self.network.augmented(copies, lambda x: crop_and_flip(x, 4, self.generator))
        turns = torch.randint(4, (len(views),), generator=self.generator).to(views.device)
        loss = F.cross_entropy(self.rotation_logits(rotate(views, turns), norms.training()), turns)
        return self.with_terms(loss, self.forward(image[None])) if self.options.add else loss
