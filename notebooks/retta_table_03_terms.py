# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA Table 3: the two terms
#
# ReTTA is DeYO and two more terms, and they differ greatly in cost. TCC is one line,
#
# $$
# \mathcal{L}_\text{TCC} = -\ln \max_k p_k ,
# $$ (tcc)
#
# while SSM differentiates the network three times. **Which of them does the work?**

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

from tta import report
from tta.runs import Lab

lab = Lab.of("retta_table_03", globals())

# %% [markdown]
# ## The runs
#
# These are the main streams of [Table 2](retta_table_02_label_shift), with its first seed: label
# shift, on the GroupNorm ResNet and the ViT that passed the gate there. A weight of zero switches
# a term off.
# All rows but "DeYO + SSM" also have that table's other two seeds.

# %% tags=["runs"]
benchmarks = {"GroupNorm": "label_shift_gn_cifar10", "ViT": "label_shift_vit_pretrained"}
networks = {network: lab.benchmark(name, "sweep") for network, name in benchmarks.items()}
variants = {
    "DeYO": ("deyo", {}),
    "DeYO + SSM": ("retta", {"tcc_weight": 0}),
    "DeYO + TCC": ("retta", {"ssm_weight": 0}),
    "ReTTA": ("retta", {}),
}
runs = {
    (network, label): stream.runs(method, **options)
    for network, stream in networks.items()
    for label, (method, options) in variants.items()
}
repeated = {f"{n}, three seeds": lab.benchmark(name, "spread") for n, name in benchmarks.items()}
for setting, stream in repeated.items():
    for label, (method, options) in variants.items():
        if label != "DeYO + SSM":
            runs[setting, label] = stream.runs(method, **options)
of_table_2 = lab.runs_of("retta_table_02")
gate_runs = {
    (network, label): of_table_2[(network, "gate"), label]
    for network in networks
    for label in ("Source", "DeYO")
}

# %% [markdown]
# ## The result
#
# DeYO gets each of ReTTA's two terms alone, and then both. The quoted means are from the full
# paper, over the same corruptions of ImageNet-C.

# %%
rows = report.blocks(lab.records(runs))
frame = pd.concat(report.errors(rows[network]).assign(network=network) for network in networks)
names = {"deyo": "DeYO", "deyo_ssm": "DeYO + SSM", "deyo_tcc": "DeYO + TCC", "retta": "ReTTA"}
quoted = report.published("retta", 3).combine_first(report.published("retta", 2))
quoted = quoted.rename(index=names | {"resnet50_gn": "GroupNorm", "vit_base_16": "ViT"})
paper = quoted.reindex(columns=list(networks["ViT"].corruptions)).mean(axis=1).unstack("model")
settings = " ".join(report.caption(rows[network], stream) for network, stream in networks.items())
notes, title = "Mean online accuracy in %.", "Accuracy under label shift, term by term"
report.mean_table(frame, "network", "accuracy", notes, settings, paper, title=title)

# %% tags=["remove-input"]
gains = report.margin(rows["ViT"], "DeYO + SSM", "DeYO").repeats
report.checked(
    lab,
    f"""
    On the ViT, score matching alone gains {gains.max():.1f} points on contrast, and moves each
    other corruption by less than one. These runs have one seed, which under label shift gives no
    interval. The next table has three seeds for the other three rows.
    """,
    gains.idxmax() == "contrast",
    gains.drop(gains.idxmax()).abs().max() < 1,
)

# %% [markdown]
# ### What score matching adds
#
# Here is ReTTA's margin over the same method without score matching, and over DeYO. The term's
# *share* is the length of its part of the step, as a percentage of entropy's.

# %% tags=["hide-input"]
added = {setting: report.margin(rows[setting], "ReTTA", "DeYO + TCC") for setting in repeated}
cells = {
    setting: {
        "Share (%)": 100 * report.ssm_share(rows[setting]["ReTTA"]),
        "Over DeYO + TCC": margin,
        "Over DeYO": report.margin(rows[setting], "ReTTA", "DeYO"),
    }
    for setting, margin in added.items()
}
report.Table(
    pd.DataFrame(cells).T,
    "Points of accuracy, ± the 95 % interval.",
    title="What score matching adds",
)

# %% tags=["remove-input"]
report.checked(
    lab,
    """
    Score matching takes part in the step on both networks, and on neither can we tell its effect
    from nothing. [Table 1](retta_table_01_mild) has the same comparison on shuffled streams.
    """,
    all(margin.sign == 0 for margin in added.values()),
    *(report.ssm_share(rows[setting]["ReTTA"]) > 0.05 for setting in repeated),
)

# %% [markdown]
# ## The claims
#
# These split the lead that Table 2 claims.

# %% tags=["hide-input"]
gate_rows = report.blocks(lab.records(gate_runs))
claims = []
for network in networks:
    gate = report.Gate.of(gate_rows[network], "DeYO", still="Source")
    for term in ("SSM", "TCC"):
        ours = report.margin(rows[network], f"DeYO + {term}", "DeYO")
        theirs = quoted.loc[network, f"DeYO + {term}"] - quoted.loc[network, "DeYO"]
        text = f"{network}: {term} alone improves DeYO"
        claims.append(report.Claim(24, text, ours, theirs, gate=gate))
report.verdicts(lab.scale, *claims)

# %% [markdown]
# TCC pulls the way that entropy does, so at one learning rate it is partly a longer step. [What
# helps?](what_helps) adds it to DeYO on shuffled streams, with both rates tuned.

# %% tags=["remove-input"]
report.remake(lab)
