# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA Table 4: on top of other methods
#
# ReTTA's terms are not tied to DeYO. Any method that keeps a set $S$ of samples and weighs their
# entropies can supply the first term:
#
# $$
# \mathcal{L}_\text{EM} = \frac{1}{|S|} \sum_{i \in S} w_i H_i
# $$ (filtered-entropy)
#
# **Do SSM and TCC improve EATA and SAR as well?**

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

lab = Lab.of("retta_table_04", globals())

# %% [markdown]
# ## The runs
#
# The slides do not say how the terms join each base. On EATA {cite}`niu2022eata`, we leave its
# Fisher term out of the rule for $\lambda_1$. On SAR {cite}`niu2023sar`, the entropy alone picks
# the uphill point, and all three terms are evaluated there.
#
# These are four of the streams of our small network in [Table 1](retta_table_01_mild).

# %% tags=["runs"]
mild, bases = lab.benchmark("mild", "sweep"), ["eata", "sar", "deyo"]
runs = {}
for base in bases:
    runs[report.title(base)] = mild.runs(base)
    runs[f"{report.title(base)}, with ReTTA"] = mild.runs("retta", base=base)
gate_runs = {"Source": mild.runs("source")}

# %% [markdown]
# ## The result
#
# Each of three methods runs alone, and then with ReTTA's two terms. The quoted means are from the
# full paper, over the same corruptions of ImageNet-C.

# %%
records = lab.records(runs)
names = {f"retta_on_{base}": f"{report.title(base)}, with ReTTA" for base in bases}
of_table_1 = report.published("retta", 1).rename({"retta": "retta_on_deyo"})
paper = report.published("retta", 4).combine_first(of_table_1).rename(names).rename(report.title)
report.accuracy_table(records, paper, mild)

# %% tags=["remove-input"]
gains = {b: report.margin(records, f"{b}, with ReTTA", b) for b in map(report.title, bases)}
report.checked(
    lab,
    f"""
    The two terms help SAR, by {gains["SAR"]:points}, and SAR also gains most in the paper. They
    make no clear difference to EATA ({gains["EATA"]:points}) or to DeYO ({gains["DeYO"]:points}).
    All rows share one learning rate, so a gain may come in part from a longer step.
    """,
    [gain.sign for gain in gains.values()] == [0, 1, 0],
    max(gains, key=lambda b: (paper.loc[f"{b}, with ReTTA"] - paper.loc[b])["mean"]) == "SAR",
)

# %% [markdown]
# ## The claims
#
# The lead over DeYO is judged in [Table 1](retta_table_01_mild).

# %% tags=["hide-input"]
claims = []
for base in ("EATA", "SAR"):
    both = f"{base}, with ReTTA"
    ours, theirs = report.margin(records, both, base), paper.loc[both] - paper.loc[base]
    gate = report.Gate.of(records | lab.records(gate_runs), base, still="Source")
    claims.append(report.Claim(22, f"ReTTA's two terms improve {base}", ours, theirs, gate=gate))
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
report.remake(lab)
