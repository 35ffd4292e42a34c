import math
import warnings

import torch
from torch import Tensor

from tta.errors import InputError
from tta.layers import norms
from tta.layers.network import Network
from tta.losses import as_rows
from tta.methods import symptoms
from tta.methods.base import Gradients, Need
from tta.methods.consistency import distort
from tta.methods.options import PROTOCOLS, Count, LearnerOptions
from tta.methods.roid import SelfTraining, SelfTrainingOptions

SOURCE, CAUTIOUS, LEARNER = range(3)  # who answers, as `log["answered_by"]` gives it

# All of these were chosen on clean images and held-out corruptions. Leads are `symptoms.lead`.
_LEARNER_NEEDS, _CAUTIOUS_NEEDS = 0.01, 0.04
_FEWEST_CLASSES = 5  # with fewer, ROID's search for unusual answers turns the majority over
_FALLEN_BEHIND = -0.02
_NEW_EVIDENCE = 0.25  # the share of a running average that comes from the latest round
_STEEPEST = 2500  # the squared length of a gradient for which a rate of 0.001 is still safe


class Steady(SelfTraining):
    """Our own setting, for a stream that nobody has looked at. It is from neither paper.

    It gathers images into rounds, and after each it lets one of three models answer:

    - the learner, which is ROID, if the stream is an even mix of classes and ROID leads the source;
    - else the cautious model, which only re-estimates its early statistics, if that leads;
    - else the source.

    The smaller the lead, the more of the source's logits stay in the answer. When the images
    change their look, it forgets all and starts again from the source.
    """

    title = "steady"
    revision = 2

    class Options(SelfTrainingOptions):
        update_every: Count = 48  # images

    options: Options
    # Without BatchNorm to keep the layers in scale, Adam's even steps did far better than SGD's.
    defaults = {
        "optimizer": lambda s: "sgd" if s.batch_norm else "adam",
        "lr": lambda s: PROTOCOLS["standard"]["lr"](s) if s.batch_norm else 1e-3,
    }
    protocols = {}
    replaces_its_tensors_in = ("waiting", "source")
    mode = norms.STORED  # between rounds, each model uses the statistics that it has gathered

    @classmethod
    def needs(cls, options: LearnerOptions) -> set[Need]:  # type: ignore[override]
        return set()  # it does without whatever a model lacks

    def choose_parameters(self, network: Network, options: LearnerOptions) -> list[Tensor]:
        # A frame's pixels are never an even mix of classes.
        if network.dense or network.classes < _FEWEST_CLASSES:
            return []
        try:
            return super().choose_parameters(network, options)
        except InputError as obstacle:
            network.model.requires_grad_(False)
            cause = str(obstacle).partition(". ")[0]
            warnings.warn(f"{cause}. So it trains nothing here.", stacklevel=1)
            return []

    def setup(self) -> None:
        self.source = self.network.frozen_copy()
        self.cautious = self.network.frozen_copy() if self.network.batch_norm_sizes else None
        self.start_again()

    def start_again(self) -> None:
        super().setup()
        self.forget_steps()
        self.waiting: list[Tensor] = []
        self.answering, self.rounds = SOURCE, 0
        self.pace = 1.0  # the share of the learning rate that is in use
        self.cautious_lead, self.learner_lead = 0.0, 0.0
        self.agreement = 0.0  # as in `signs`, of the stream so far
        self.class_shares = self.mean_prediction.clone()
        self.last_looks = self.looks = self.network.example.new_empty(0, 3)  # of rounds' images

    def forget_steps(self) -> None:
        self.move_towards(self.source_parameters)
        self.optimizer.state.clear()

    def __call__(self, images: Tensor) -> Tensor:
        self.gather(images)
        if self.network.dense or sum(map(len, self.waiting)) >= max(self.options.update_every, 2):
            gathered, self.waiting = torch.cat(self.waiting), []
            self.last_looks, self.looks = self.looks, self.looks[:0]
            self.rounds += 1
            source = _logits(self.source, gathered)
            adapted = self.round(gathered, source)
        else:
            source = _logits(self.source, images)
            adapted = source if self.answering == SOURCE else _logits(self.answerer(), images)
        self.log["answered_by"] = self.answering
        return self.blend(source, adapted)[-len(images) :]

    def gather(self, images: Tensor) -> None:
        if self.waiting and self.waiting[0].shape[1:] != images.shape[1:]:
            self.waiting, self.looks = [], self.looks[:0]  # two sizes cannot share a round
        looks = symptoms.looks(images)
        if symptoms.has_changed(self.last_looks, torch.cat([self.looks, looks])):
            self.start_again()
        self.waiting.append(images.clone())
        self.looks = torch.cat([self.looks, looks])

    def round(self, images: Tensor, source: Tensor) -> Tensor:
        """Decide who answers from now on, and give that model's logits for these images."""
        cautious = self.cautious_logits(images) if self.cautious else source
        self.cautious_lead = _updated(self.cautious_lead, cautious, source)
        if self.is_mixed(cautious) and self.parameters:
            learner = self.learner_logits(images, source)
            if self.learner_lead > _LEARNER_NEEDS:
                self.answering = LEARNER
                return learner
        self.answering = CAUTIOUS if self.cautious_lead > _CAUTIOUS_NEEDS else SOURCE
        return cautious

    @torch.no_grad()
    def cautious_logits(self, images: Tensor) -> Tensor:
        """Two thirds of the layers undo most of a corruption, and little of an imbalance."""
        assert self.cautious
        sizes = self.network.batch_norm_sizes
        # Not the last layer, nor those of a table: there a class can move the statistics too.
        early = min(math.ceil(2 / 3 * sum(size > 1 for size in sizes)), len(sizes) - 1)
        mode = norms.early_layers(early, self.momentum(0.2), store=True)
        return self.cautious(images.clone(), mode)

    def learner_logits(self, images: Tensor, source: Tensor) -> Tensor:
        logits = self.forward_in(norms.training(self.momentum(0.5)), images.clone())
        self.learner_lead = _updated(self.learner_lead, logits, source)
        # With BatchNorm it learns only while it leads, since learning raises its confidence, right
        # or wrong. Without, only steps can give it a lead.
        if self.learner_lead > (_LEARNER_NEEDS if self.cautious else _FALLEN_BEHIND):
            self.pace = min(1.01 * self.pace, 1.0)  # or one bad spell would slow it for good
            self.optimizer.param_groups[0]["lr"] = self.pace * self.options.lr
            self.learn(images, logits, len(images))
        elif not self.cautious or math.isnan(self.learner_lead):
            self.forget_steps()
            self.pace, self.learner_lead = self.pace / 2, 0.0
        return logits

    def is_mixed(self, logits: Tensor) -> bool:
        """By a running average, since one round is a small sample."""
        rows, share = as_rows(logits), self.momentum(_NEW_EVIDENCE)
        self.agreement += share * (symptoms.agreement(rows) - self.agreement)
        self.class_shares = self.class_shares.lerp(rows.softmax(1).mean(0), share)
        self.log["agreement"] = self.classes * self.agreement
        if not self.cautious:  # the source's own answers, which a corruption makes lopsided too
            return symptoms.lopsidedness(self.agreement, self.classes) < symptoms.mixed_up_to(False)
        # What is left of a corruption raises the agreement too: the more so, the more classes there
        # are and the more the cautious model had to undo.
        limit = (self.classes / 4) ** 0.17 * math.exp(1.5 * self.cautious_lead)
        return self.classes * self.agreement < limit

    def blend(self, source: Tensor, adapted: Tensor) -> Tensor:
        if self.answering == CAUTIOUS and not self.network.dense:
            # New statistics pull towards an even mix, which this stream is not. Bayes' rule.
            adapted = adapted + (1 + self.classes * self.class_shares).log()
        weight = self.weight()
        if weight in (0, 1):
            return adapted if weight else source
        return (1 - weight) * source + weight * adapted

    def weight(self) -> float:
        """The adapted model's share of the answer."""
        if self.answering == SOURCE:
            return 0
        if not self.cautious:  # the learner then starts out as the source, and leaves it slowly
            return 1
        lead = self.learner_lead if self.answering == LEARNER else self.cautious_lead
        return min(0.4 + 5 * lead, 1)

    def answerer(self) -> Network:
        return [self.source, self.cautious or self.source, self.network][self.answering]

    def exported(self) -> Network:
        """One model cannot hold a blend, so it is the source unless the other clearly leads."""
        return (self.answerer() if self.weight() > 0.6 else self.source).frozen_copy()

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_in(norms.BATCH, images)

    def augment(self, images: Tensor, degrade: bool = True) -> Tensor:
        """ROID's for pictures, even if nobody has said how they were normalised."""
        if self.options.augmentation == "mirror":
            return super().augment(images, degrade)
        if not self.network.takes_pictures:
            return images
        pixels = self.network.pixels(images)
        if pixels.min() > -0.01 and pixels.max() < 1.01:
            return super().augment(images, degrade)
        darkest = images.amin((0, 2, 3), keepdim=True)
        span = (images.amax((0, 2, 3), keepdim=True) - darkest).clamp(min=1e-6)
        return distort((images - darkest) / span, self.rng, degrade) * span + darkest

    def step(self, gradients: Gradients) -> None:
        """SGD's step changes the loss by about rate × ‖gradient‖², and this puts a limit on that.

        The squared length differs tenfold between models, so one rate would destroy some of them.
        """
        squared_length = torch.cat([gradient.flatten() for gradient in gradients]).square().sum()
        steepest = _STEEPEST * (4 if self.options.lr <= 2.5e-4 else 1)  # ImageNet's rate
        share = (steepest / squared_length).clamp(max=1)
        super().step([share * gradient for gradient in gradients])

    def momentum(self, at_least: float) -> float:
        """Of a running average, which starts as the plain mean of the rounds so far."""
        return max(1 / self.rounds, at_least)


@torch.no_grad()
def _logits(network: Network, images: Tensor) -> Tensor:
    return network(images.clone(), norms.STORED)  # a model may write to its input


def _updated(lead: float, logits: Tensor, source: Tensor) -> float:
    return lead + _NEW_EVIDENCE * (symptoms.lead(as_rows(logits), as_rows(source)) - lead)
