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
MAIN = {
    **{report.title(name): (name, {}) for name in ["source", "bn", "tent", "shot"]},
    "EM + SFEA": ("aea", {"lcs_weight": 0}),
    "AEA": ("aea", {}),
}
RIVALS = {report.title(name): (name, {}) for name in ["t3a", "note", "conjugate_pl", "eata", "sar"]}
STARRED = {
    "EATA*": ("eata", {"protocol": "standard", "optimizer": "nesterov"}),
    "SAR*": ("sar", {"protocol": "standard"}),
}
COSTLY = {"TTT": ("ttt", {}), "TEA": ("tea", {})}

theirs, ours = lab.benchmark("cifar10_c_resnet20"), lab.benchmark("cifar10_c")
full = lab.benchmark("cifar10_c_full_training", "baseline")
THEIRS, OURS, FULL = "AEA's ResNet-20", "Our ResNet-26", "Trained in full"
experiments = [  # "baseline" is one seed, and "sweep" one seed on one corruption of each family
    (THEIRS, theirs, MAIN),
    (THEIRS, lab.benchmark(theirs.name, "baseline"), RIVALS),
    (THEIRS, lab.benchmark(theirs.name, "sweep"), COSTLY),
    (OURS, ours, MAIN),
    (OURS, lab.benchmark(ours.name, "baseline"), RIVALS | STARRED),
    (FULL, full, MAIN | RIVALS),
]
if lab.scale == "paper":  # the ResNet-26 is then the network of the paper's table
    experiments.append((OURS, ours, COSTLY))
runs = {
    (network, label): benchmark.runs(method, **options)
    for network, benchmark, methods in experiments
    for label, (method, options) in methods.items()
}

# %% [markdown]
# ## The result
#
# The network is a ResNet-20 that AEA's authors published with their code. The quoted rows are for
# their ResNet-26. The paper gives EM + SFEA, which is AEA without LCS, as a mean only.

# %%
rows = report.blocks(lab.records(runs))
ablation = report.published("aea", 5, "cifar10_c").loc[["em_sfea"]]
paper = pd.concat([report.published("aea", 1), ablation]).rename(report.title)
on_fifteen = {label: row for label, row in rows[THEIRS].items() if label not in COSTLY}
report.error_table(on_fifteen, paper, theirs)

# %% tags=["remove-input"]
report.standing(on_fifteen, "AEA", paper)

# %% [markdown]
# Our count leaves out TTT and TEA, which come next. On this network Conjugate PL's loss equals the
# entropy, so its row is a rerun of TENT's first seed.
#
# ### TTT and TEA
#
# These two, the paper's closest rivals, [cost many TENT steps](speed) for each batch. They see the
# whole stream of one corruption from each family, and the other rows are scored on just those. TTT
# learns through the rotation head that came with the network: one linear layer on its features.

# %% tags=["hide-input"]
on_four = report.common_part({label: rows[THEIRS][label] for label in MAIN | COSTLY})
report.error_table(on_four, paper, theirs)

# %% tags=["remove-input"]
lead = paper - paper.loc["AEA"]
over = {rival: report.margin(on_four, "AEA", rival) for rival in COSTLY}
in_paper = lead.reindex(columns=over["TTT"].corruptions).mean(axis=1)
report.checked(
    lab,
    f"""
    On these four corruptions AEA's margin over TTT is {over["TTT"]:points}, where the paper has
    {in_paper["TTT"]:.1f}. Over TEA it is {over["TEA"].text()}, and the paper has
    {in_paper["TEA"]:.1f}.
    """,
)

# %% [markdown]
# ## Our own ResNet-26s
#
# The first has the paper's whole recipe: 150 epochs, with four rotated copies of each image. It
# trained in bfloat16, on a GPU but for the last seven epochs.

# %% tags=["hide-input"]
report.error_table(rows[FULL], paper, full)

# %% [markdown]
# The second trained for 28 epochs. Most other pages use it.

# %% tags=["hide-input"]
report.error_table(rows[OURS], paper, ours)

# %% tags=["remove-input"]
ladder = ["BN", "TENT", "EM + SFEA", "AEA"]
apart = (report.mean_errors(rows[FULL])["mean"] - paper["mean"])[ladder].abs()
over_tent = {network: report.margin(own, "AEA", "TENT") for network, own in rows.items()}
published = lead.loc["TENT", "mean"]
kept = report.errors(rows[OURS]).groupby("row").kept.mean()
report.checked(
    lab,
    f"""
    **With the whole recipe we come close to the paper.** BN, TENT, EM + SFEA and AEA are each
    within {apart.max():.1f} points of its means, with one training and one seed.

    The lead's size depends on the checkpoint. AEA leads TENT by {over_tent[FULL]:points} with the
    whole recipe, by {over_tent[OURS].text()} with the brief one, and by {over_tent[THEIRS].text()}
    on the authors' ResNet-20. The paper has {published:.1f}.

    On the briefly trained network EATA keeps {kept["EATA"]:.1f} % of the samples, and EATA\\*
    {kept["EATA*"]:.1f} %.
    """,
    apart.max() < 1,
    over_tent[FULL].low < published < over_tent[FULL].high,
    (over_tent[THEIRS] - over_tent[OURS]).sign > 0,
)

# %% [markdown]
# ## AEA Table 15: the spread
#
# This is the ResNet-20. On a whole stream every seed meets the same images, so Source cannot vary.
# We quote the deviations that are legible in our copy of the paper, its review version.

# %% tags=["hide-input"]
deviations = report.published("aea", 1, field="std").rename(report.title)
report.spread_table({label: rows[THEIRS][label] for label in MAIN}, deviations, theirs)

# %% [markdown]
# ## The claims
#
# The primary parts have the authors' network.
# Claim 21 needs only a tie, so it has [a test of its own](verdict_rule). Its margin is TENT's
# standard deviation over seeds minus AEA's, and three seeds give only a rough deviation.


# %% tags=["hide-input"]
def beats(network: str, rival: str, **options: object) -> report.Claim:
    return report.beats(
        1, rows[network], "AEA", rival, lead.loc[rival], still="BN", on=network, **options
    )


def varies_no_more(network: str, **options: object) -> report.Claim:
    gate = report.Gate.of(rows[network], "TENT", still="BN")
    return report.varies_no_more(21, rows[network], "AEA", "TENT", on=network, gate=gate, **options)


FOUR = "It has four corruptions and one seed, and a smaller network than the paper's table."
report.verdicts(
    lab.scale,
    beats(THEIRS, "TENT", primary=True),
    beats(THEIRS, "SHOT"),
    beats(THEIRS, "TTT", limit=FOUR),
    beats(THEIRS, "TEA", limit=FOUR),
    *(beats(network, rival) for network in (FULL, OURS) for rival in ("TENT", "SHOT")),
    varies_no_more(THEIRS, primary=True),
    varies_no_more(OURS),
    unadapted=[(own["Source"], paper.loc["Source"]) for own in rows.values()],
)

# %% [markdown]
# Every row has the paper's one learning rate. AEA's added terms also lengthen the gradient, so this
# table cannot tell a better direction from a larger step. [Another page](aea_step_length) does.

# %% tags=["remove-input"]
report.remake(lab)
