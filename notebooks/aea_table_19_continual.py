# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 19: continual adaptation
#
# So far each corruption has met a fresh model. A deployed one is never reset: noise turns to blur,
# blur to snow, and mistakes pile up. **Does AEA survive fifteen corruptions in a row?**
#
# It has no defence of its own, so the paper lends it CoTTA's {cite}`wang2022cotta` *stochastic
# restoration*. After each step, every trained scalar returns to its source value with
# probability $r$:
#
# $$
# \theta_j \leftarrow \begin{cases} \theta_{0,j} & \text{with probability } r \\
# \theta_j & \text{otherwise.} \end{cases}
# $$ (restoration)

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

from tta import report
from tta.runs import Lab

lab = Lab.of("aea_table_19", globals())

# %% [markdown]
# The paper does not give $r$, so we take CoTTA's 0.01. TENT gets restoration too, as in the paper.
# EATA, SAR and RoTTA {cite}`yuan2023rotta` have their own defences.
#
# The optimiser has two readings. The paper's appendix gives SGD and batches of 64 for all its
# experiments, while this table's caption follows CoTTA's set-up, which has Adam and batches of 200.
# The paper never names Adam, so the primary verdict is from SGD. We ran Adam first, and added SGD
# after seeing AEA fall behind TENT there.
#
# Every method runs under CoTTA's set-up, with one seed. The verdicts need seeds and longer streams,
# which only a few methods get, in shuffled order.

# %% tags=["runs"]
stream = lab.benchmark("continual_cifar100_c", "baseline")
others = ["source", "bn", "eata", "sar", "rotta", "cotta"]
runs = {("all", report.title(name)): stream.runs(name) for name in others}
again = stream.with_another_seed().replace(order="shuffled")
for name in ("tent", "aea"):
    runs["all", report.title(name)] = stream.runs(name, restore_probability=0.01)
    runs["all", f"{report.title(name)}, unrestored"] = stream.runs(name, restore_probability=0.0)
    runs["again", report.title(name)] = again.runs(name, restore_probability=0.01)

adam = lab.benchmark("continual_cifar100_c", images=5120).replace(order="shuffled")
sgd = adam.replace(protocol="ttab", batch_size=lab.batch_size or 64)
for reading, benchmark in {"SGD": sgd, "Adam": adam}.items():
    runs[reading, "BN"] = benchmark.runs("bn")
    runs[reading, "TENT"] = benchmark.runs("tent", restore_probability=0.01)
    runs[reading, "AEA"] = benchmark.runs("aea", restore_probability=0.01)
runs["SGD", "SAR"] = sgd.runs("sar")

# %% [markdown]
# ## The result
#
# Time runs from left to right. The paper's network is a ResNeXt-29 trained with AugMix, so at
# `reduced` scale compare the differences between rows and not their level.
#
# ### With SGD

# %%
rows = report.blocks(lab.records(runs))
paper = report.published("aea", 19).rename(report.title)
report.error_table(rows["SGD"], paper, stream)

# %% [markdown]
# ### With Adam

# %% tags=["hide-input"]
report.error_table(rows["Adam"], benchmark=adam)

# %% [markdown]
# ### Every method, with Adam

# %% tags=["hide-input"]
records = rows["all"]
report.error_table(records, paper, stream)

# %% [markdown]
# CoTTA and RoTTA answer with a teacher that follows its student slowly. The `reduced` scale has ten
# batches of each corruption, which is unkind to both.
#
# BN has no memory. A method's lead over it shows what the past has added, or cost.

# %% tags=["hide-input"]
import seaborn as sns

frame = report.errors(records)
errors = frame.pivot_table("error", "row", "corruption", sort=False)
lead = (errors.loc["BN"] - errors).drop(["Source", "BN"])
lead.columns = lead.columns.str.replace("_", " ")
axes = report.panels(height=3.6)
axes.figure.set_figwidth(7.2)
look = {"cmap": "RdBu", "vmin": -8, "vmax": 8, "annot_kws": {"size": 7}}
sns.heatmap(
    lead,
    annot=True,
    fmt=".1f",
    cbar_kws={"label": "Lead over BN (points)", "extend": "min"},
    ax=axes,
    **look,
)
axes.set(xlabel="", ylabel="")
axes.set_xticks(axes.get_xticks(), lead.columns, rotation=40, ha="right", rotation_mode="anchor")
setting = report.caption(records, stream)
report.figure(axes, "Each method's lead over BN on each corruption, in the order met.", setting)

# %% [markdown]
# ## The claims
# %% tags=["hide-input"]
lead = paper - paper.loc["AEA"]


def beats(block: str, rival: str, on: str, **options: object) -> report.Claim:
    theirs = lead.loc[rival]
    return report.beats(20, rows[block], "AEA", rival, theirs, still="BN", on=on, **options)


with_adam = beats("Adam", "TENT", "Continual, with Adam", limit="The paper never names Adam.")
limit = f"That is with SGD. With Adam, CoTTA's optimiser, it is {with_adam.margin.text()}."
report.verdicts(
    lab.scale,
    beats("SGD", "TENT", "Continual, with SGD", primary=True, limit=limit),
    beats("SGD", "SAR", "Continual, with SGD"),
    with_adam,
    beats("all", "CoTTA", "Continual, with Adam"),
    unadapted=[(records["Source"], paper.loc["Source"])],
)

# %% tags=["remove-input"]
first, second = (report.margin(rows[block], "AEA", "TENT") for block in ("all", "again"))
report.Prose(f"""
On the streams that every method ran, with a second seed added, AEA's lead over TENT is
{first.joined(second):points}.

Adam divides out the size of the gradient. Whatever AEA gains under SGD by taking a longer step, it
cannot gain under Adam. The two readings also differ in batch size, so they do not isolate that.
""")

# %% tags=["remove-input"]
report.remake(lab)
