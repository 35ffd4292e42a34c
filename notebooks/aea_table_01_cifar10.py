# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 1: CIFAR-10-C
#
# A classifier trained on clean images meets a stream of corrupted ones. It has no labels, and one
# gradient step for each batch. TENT {cite}`wang2021tent` spends that step on lowering the entropy
# of its predictions. **Does it adapt better if it also lowers their energy?**
#
# Choi et al. {cite}`choi2025aea` say that it does, and that their method, AEA, beats eleven others
# on the fifteen corruptions of CIFAR-10-C {cite}`hendrycks2019corruptions,krizhevsky2009cifar`.

# %% tags=["parameters", "hide-cell"]
scale = "reduced"  # or "smoke", or "paper"
compute = False  # True computes missing records; the book only reads
fresh = False  # True recomputes every record
results = None  # None: the default folder for the scale
data = None
device = "auto"
precision = "auto"
jobs = None
images = None  # None, here and below: as the scale says
batch_size = None
corruptions = None
severity = None
seeds = None

# %% tags=["hide-cell"]
import pandas as pd
import torch

import tta
from tta import report
from tta.losses import energy, entropy, lcs
from tta.runs import Lab

lab = Lab.of("aea_table_01", globals())

# %% [markdown]
# ## The loss
#
# Logits $z$ have an entropy $H = -\sum_k p_k \ln p_k$, with $p = \operatorname{softmax}(z)$, and an
# energy $E = -\ln \sum_k e^{z_k}$. Add a constant to every logit and $E$ moves, while $H$ stays.
# So entropy has no direct hold on energy, which the paper finds higher on corrupted images.
# AEA adds two terms:
#
# $$
# \mathcal{L} = \overline{H}
#   + \lambda_1 \underbrace{\overline{\operatorname{softplus}(E - \hat{E})}}_{\text{SFEA}}
#   + \lambda_2 \underbrace{\overline{w \, (1 - \cos(z, W w_{\hat{y}}))}}_{\text{LCS}}
# $$ (aea-loss)
#
# - **SFEA** pulls energies down to $\hat{E}$, the mean over the batch's lower half. That stands in
#   for the energy of the source data, which is gone by test time.
# - **LCS** turns the logits of each confident sample towards those of its class's own row
#   $w_{\hat{y}}$ of the classifier $W$. The weight $w$ grows with the confidence.
#
# With the paper's $\lambda_1 = 1$ and $\lambda_2 = 25$, equation {eq}`aea-loss` is a few lines:


# %%
def aea_loss(z: torch.Tensor, W: torch.Tensor) -> torch.Tensor:
    E = energy(z)
    E_hat = E.sort().values[: len(E) // 2].mean().detach()
    sfea = torch.nn.functional.softplus(E - E_hat).mean()
    return entropy(z).mean() + 1 * sfea + 25 * lcs(z, W, confidence_threshold=0.99)


# %% [markdown]
# The folded cell checks that this takes the same steps as the library's `aea`.

# %% tags=["hide-cell", "demonstration"]
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.LayerNorm(8), torch.nn.Linear(8, 10))
W = torch.nn.init.normal_(model[1].weight, std=2)
by_hand, library = tta.adapt(model, lambda z: aea_loss(z, W)), tta.adapt(model, "aea")
for batch in torch.randn(5, 64, 8):
    torch.testing.assert_close(by_hand(batch), library(batch))

# %% [markdown]
# ## The runs
#
# Source does not adapt. BN {cite}`schneider2020bn` only normalises with each test batch's
# statistics. TENT and AEA also train the scale and shift of the BatchNorm layers, by Nesterov SGD
# at a rate of 0.001. A batch is scored on the pass that feeds the loss, before its update, so on
# the first batch they give BN's prediction.
#
# The rivals are SHOT {cite}`liang2020shot`, T3A {cite}`iwasawa2021t3a`, NOTE {cite}`gong2022note`,
# Conjugate PL {cite}`goyal2022conjugate`, EATA {cite}`niu2022eata`, SAR {cite}`niu2023sar`,
# TTT {cite}`sun2020ttt` and TEA {cite}`yuan2024tea`. Like the paper, we take their settings from
# the TTAB benchmark {cite}`zhao2023ttab`, and that leaves two of them at a disadvantage:
#
# - EATA and SAR keep only samples with an entropy below $0.4 \ln 1000 = 2.76$. Ten classes allow
#   at most $\ln 10 = 2.30$, so nothing is filtered.
# - EATA also drops samples that resemble the mean prediction, by a threshold made for a thousand
#   classes. With ten, far more samples do; the text under the table gives the share kept.
#
# The rows **EATA\*** and **SAR\***, which the paper does not have, scale the thresholds to the
# class count. SAR\* also has a working reset, which TTAB's undoes by mistake.


# %% tags=["runs"]
cifar, baseline, costly = (lab.benchmark("cifar10_c", b) for b in (None, "baseline", "costly"))
rivals = ["t3a", "note", "conjugate_pl", "eata", "sar"]
our_runs = {
    **{report.title(name): cifar.runs(name) for name in ["source", "bn", "tent", "shot"]},
    **{report.title(name): baseline.runs(name) for name in rivals},
    "EATA*": baseline.runs("eata", protocol="standard", optimizer="nesterov"),
    "SAR*": baseline.runs("sar", protocol="standard"),
    "TTT": costly.runs("ttt"),
    "TEA": lab.benchmark("cifar10_c", "sweep").runs("tea"),
    "EM + SFEA": cifar.runs("aea", lcs_weight=0),
    "AEA": cifar.runs("aea"),
}
full = lab.benchmark("cifar10_c_full_training", "baseline")
full_runs = {
    **{report.title(name): full.runs(name) for name in ["source", "bn", "tent", "shot", *rivals]},
    "EM + SFEA": full.runs("aea", lcs_weight=0),
    "AEA": full.runs("aea"),
}
resnet20 = lab.benchmark("cifar10_c_resnet20", "baseline")
resnet20_runs = {
    **{report.title(name): resnet20.runs(name) for name in ["source", "bn", "tent"]},
    "EM + SFEA": resnet20.runs("aea", lcs_weight=0),
    "AEA": resnet20.runs("aea"),
}
runs = {("ours", label): row for label, row in our_runs.items()}
runs |= {("full", label): row for label, row in full_runs.items()}
runs |= {("ResNet-20", label): row for label, row in resnet20_runs.items()}

# %% [markdown]
# ## The result
#
# The paper gives EM + SFEA, which is AEA without LCS, as a mean only.

# %% tags=["hide-input"]
blocks = report.blocks(lab.records(runs))
records, theirs, trained = blocks["ours"], blocks["ResNet-20"], blocks["full"]
whole = {label: row for label, row in records.items() if label not in ("TTT", "TEA")}
ablation = report.published("aea", 5, "cifar10_c").loc[["em_sfea"]]
paper = pd.concat([report.published("aea", 1), ablation]).rename(report.title)
report.error_table(whole, paper, cifar)

# %% tags=["remove-input"]
report.standing(whole, "AEA", paper)

# %% tags=["remove-input"]
kept = report.errors(whole).groupby("row").kept.mean()
report.Prose(f"EATA keeps {kept['EATA']:.1f} % of the samples, and EATA\\* {kept['EATA*']:.1f} %.")

# %% [markdown]
# On this network Conjugate PL's loss equals the entropy, so its row is a rerun of TENT's first
# seed.
#
# ### The authors' own network
#
# AEA's authors published a smaller network with their code, a ResNet-20. The quoted rows are still
# for their ResNet-26.

# %% tags=["hide-input"]
report.error_table(theirs, paper, resnet20)

# %% tags=["remove-input"]
on_theirs, on_ours = (report.margin(rows, "AEA", "TENT") for rows in (theirs, whole))
published = paper.loc["TENT", "mean"] - paper.loc["AEA", "mean"]
report.checked(
    lab,
    f"""
    On their network AEA leads TENT by {on_theirs:points}, and on ours by {on_ours:points}. The
    paper has {published:.1f}. Both networks met the same images, so the lead's size depends on the
    checkpoint.
    """,
    (on_theirs - on_ours).sign > 0,
)

# %% [markdown]
# ### Our network, trained in full
#
# The ResNet-26 above trained for 28 epochs. This one has the paper's whole recipe: 150 epochs, with
# four rotated copies of each image. It trained in bfloat16, on a GPU but for the last seven epochs.

# %% tags=["hide-input"]
report.error_table(trained, paper, full)

# %% tags=["remove-input"]
ladder = ["BN", "TENT", "EM + SFEA", "AEA"]
apart = (report.mean_errors(trained)["mean"] - paper["mean"])[ladder].abs()
on_full = report.margin(trained, "AEA", "TENT")
report.checked(
    lab,
    f"""
    **With the whole recipe we come close to the paper.** BN, TENT, EM + SFEA and AEA are each
    within {apart.max():.1f} points of its means. AEA leads TENT by {on_full:points}, where the
    paper has {published:.1f}. This is one training and one seed, at the paper's rate.
    """,
    apart.max() < 1,
    on_full.low < published < on_full.high,
)

# %% [markdown]
# ### TTT and TEA
#
# These two, the paper's closest rivals, [cost many TENT steps](speed) for each batch. They get a
# part of the benchmark, and the other methods are scored again on just those images. TEA sees the
# whole stream of one corruption from each family.

# %% tags=["hide-input"]
with_tea = report.common_part({label: row for label, row in records.items() if label != "TTT"})
shown = {label: with_tea[label] for label in ["Source", "BN", "TENT", "SHOT", "TEA", "AEA"]}
report.error_table(shown, paper, cifar)

# %% [markdown]
# TTT takes a step for every image, and sees only the start of those streams.

# %% tags=["hide-input"]
part = report.common_part(records)
report.error_table(part, benchmark=cifar)

# %% tags=["remove-input"]
report.Prose(
    f"The paper's TTT has a mean of {paper.loc['TTT', 'mean']} over all corruptions. Ours is not a "
    "strong test of it: it needs the rotation head, and the caption shows how few rotations ours "
    "was trained on."
)

# %% [markdown]
# ## AEA Table 15: the spread
#
# On a whole stream every seed meets the same images, so Source cannot vary. We quote the deviations
# that are legible in our copy of the paper, its review version.

# %% tags=["hide-input"]
repeated = {label: records[label] for label in ["Source", "BN", "TENT", "SHOT", "EM + SFEA", "AEA"]}
deviations = report.published("aea", 1, field="std").rename(report.title)
report.spread_table(repeated, deviations, cifar)

# %% [markdown]
# ## The claims
#
# The primary parts keep the briefly trained network, which has three seeds.
# Claim 21 needs only a tie, so it has [a test of its own](verdict_rule). Its margin is TENT's
# standard deviation over seeds minus AEA's, and three seeds give only a rough deviation.

# %% tags=["hide-input"]
lead = paper - paper.loc["AEA"]
gate = report.Gate.of(whole, "TENT", still="BN")
report.verdicts(
    lab.scale,
    report.beats(
        1, whole, "AEA", "TENT", lead.loc["TENT"], still="BN", on="CIFAR-10-C", primary=True
    ),
    report.beats(1, whole, "AEA", "SHOT", lead.loc["SHOT"], still="BN", on="CIFAR-10-C"),
    report.beats(1, part, "AEA", "TTT", lead.loc["TTT"], still="BN", on="CIFAR-10-C"),
    report.beats(1, with_tea, "AEA", "TEA", lead.loc["TEA"], still="BN", on="CIFAR-10-C"),
    report.beats(1, theirs, "AEA", "TENT", lead.loc["TENT"], still="BN", on="AEA's ResNet-20"),
    report.beats(1, trained, "AEA", "TENT", lead.loc["TENT"], still="BN", on="Trained in full"),
    report.beats(1, trained, "AEA", "SHOT", lead.loc["SHOT"], still="BN", on="Trained in full"),
    report.varies_no_more(21, whole, "AEA", "TENT", on="CIFAR-10-C", gate=gate, primary=True),
)

# %% [markdown]
# Every row has the paper's one learning rate. AEA's added terms also lengthen the gradient, so this
# table cannot tell a better direction from a larger step. [Another page](aea_step_length) does.

# %% tags=["remove-input"]
report.remake(lab)
