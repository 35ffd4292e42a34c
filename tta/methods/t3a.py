import torch
import torch.nn.functional as F
from torch import Tensor

from tta.errors import InputError
from tta.layers import norms
from tta.layers.network import Network
from tta.losses import entropy
from tta.methods.base import AnyOptions, Method, Need
from tta.methods.options import Count


class T3a(Method):
    """Replace the classifier by class prototypes. Iwasawa and Matsuo, NeurIPS 2021, Eq. 3, 4 and 6.

    A prototype is the mean direction of the M surest features predicted as that class.
    """

    title = "T3A"

    class Options(AnyOptions):
        support_size: Count | None = 100  # M; None keeps every sample

    options: Options
    requires = (Need.CLASSIFIER, Need.WHOLE_IMAGE)
    replaces_its_tensors_in = ("supports",)
    mode = norms.STORED

    def setup(self) -> None:
        weight = self.classifier_weight
        biases = [layer.bias for layer in self.network.classifier if layer.bias is not None]
        bias = self.network.readout.rows(torch.stack(biases).sum(0)) if biases else 0
        # Each class's own weights are its first support. All K × K logits at once could be 2 GB.
        labels, entropies = [], []
        for rows in weight.split(256):
            logits = rows @ weight.T + bias
            labels.append(logits.argmax(1))
            entropies.append(entropy(logits))
        self.supports = F.normalize(weight)
        self.labels, self.entropies = torch.cat(labels), torch.cat(entropies)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        logits, features = self.network.with_features(images, self.mode)
        labels = torch.cat([self.labels, logits.argmax(1)])
        entropies = torch.cat([self.entropies, entropy(logits)])
        order = entropies.argsort(stable=True)
        order = order[labels[order].argsort(stable=True)]  # by label, the surest first
        if self.options.support_size:
            first_of_label = torch.searchsorted(labels[order], labels[order])
            rank = torch.arange(len(order), device=order.device) - first_of_label
            order = order[rank < self.options.support_size]
        self.supports = torch.cat([self.supports, F.normalize(features)])[order]
        self.labels, self.entropies = labels[order], entropies[order]
        return features @ self.prototypes().T

    def prototypes(self) -> Tensor:
        sums = self.supports.new_zeros(self.network.classes, self.supports.shape[1])
        return F.normalize(sums.index_add_(0, self.labels, self.supports))

    def exported(self) -> Network:
        """The prototypes become the classifier's weights, with no bias."""
        if self.network.class_vectors:
            raise _no_place_for_prototypes()
        network, prototypes = self.network.frozen_copy().in_float32(), self.prototypes()
        with torch.inference_mode(False):
            layers = network.classifier
        with torch.no_grad():
            _, features = network.with_features(network.example.clone(), self.mode)
            for layer in (layer for layer in layers if layer.weight.numel() == prototypes.numel()):
                layer.weight.copy_(prototypes.view_as(layer.weight))
                if layer.bias is not None:
                    layer.bias.zero_()
            logits, expected = network(network.example.clone(), self.mode), features @ prototypes.T
        if (logits - expected).norm() > 1e-3 * expected.norm():
            raise _no_place_for_prototypes()
        return network


def _no_place_for_prototypes() -> InputError:
    return InputError(
        "This model's logits do not come from one linear layer, so T3A's head cannot replace its "
        "own. Keep the adapter, and save its state_dict()."
    )
