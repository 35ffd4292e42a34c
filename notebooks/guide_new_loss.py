# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Try a new method
#
# You have an idea. This page takes it to a table for your paper: against tuned baselines, on two
# checkpoints and two streams. It needs no change to the library.
#
# ## Write it
#
# A subclass of `tta.Learner` is TENT with your own `loss`. This one keeps a running mean of each
# class's features, and pulls every sample towards that of its predicted class.

# %%
import torch

import tta
from tta import report
from tta.losses import entropy
from tta.runs import Lab


class Prototypes(tta.Learner):
    class Options(tta.Learner.Options):
        momentum: float = 0.9

    def setup(self) -> None:
        self.means = self.classifier_weight.clone()

    def loss(self, logits: torch.Tensor) -> torch.Tensor:
        predicted, features = logits.argmax(1), self.features
        pull = 1 - torch.cosine_similarity(features, self.means[predicted])
        for k in predicted.unique():
            self.means[k].lerp_(
                features[predicted == k].mean(0).detach(), 1 - self.options.momentum
            )
        return entropy(logits) + pull


tta.check_method(Prototypes)

# %% [markdown]
# `check_method` found no fault, and lists what it tried. `reset()` and `state_dict()` cover
# `self.means` with no more code. The class now goes wherever a method's name does, as in
# `tta.adapt(model, Prototypes, momentum=0.8)`.
#
# ## Tune it, and its rivals
#
# An added term also lengthens the step, so a fair table gives every method its own best learning
# rate. `lab.tune` chooses that on three corruptions that no table tests.
#
# A `Lab` computes the runs that it lacks, and keeps their records. This one is at `smoke` scale, on
# digits, so that the page runs quickly. Its numbers say nothing about the methods.

# %% tags=["hide-cell"]
import tempfile

scratch = tempfile.TemporaryDirectory()
folder = scratch.name

# %%
lab = Lab(scale="smoke", results=folder, data=folder, jobs=1)
base = lab.benchmark("cifar10_c", "match").replace(protocol="standard", batch_size=32)
checkpoints = {"BatchNorm": "resnet8_digits", "GroupNorm": "resnet8_gn_digits"}
learners = {"TENT": "tent", "AEA": "aea", "Prototypes": Prototypes}

runs = {}
for network, model in checkpoints.items():
    for order in ("shuffled", "blocks"):
        benchmark, column = base.replace(model=model, order=order), f"{network}, {order}"
        runs[column, "Source"] = benchmark.runs("source")
        for label, method in learners.items():
            runs[column, label] = benchmark.runs(method, **lab.tune(benchmark, method))

table = report.summary_table(report.blocks(lab.records(runs)), against="TENT")
table

# %% [markdown]
# ## Take it to your paper

# %%
print(table.to_latex(label="tab:main", caption="Accuracy in %, with tuned learning rates."))

# %% [markdown]
# ## On real images
#
# Fetch the data and two published checkpoints:
#
# ```bash
# tta data cifar10
# tta data resnet20_cifar10_aea
# tta data resnet26_gn_cifar10_memo
# ```
#
# Then write `Lab(results="results")`, and put those two names in `checkpoints`. A rerun computes
# only what is new, and an edit to your class makes its runs new.
#
# | To | Read |
# |---|---|
# | write a second pass, or only a loss function | [Your own method](../guide/own_method) |
# | use your own model or images, or another stream | [Benchmarks](../guide/benchmarks) |
# | skip the tuning of eleven rivals on CIFAR-10-C | [Tuned baselines](baselines) |
# | say whether a lead is real | [How we judge a claim](verdict_rule) |
