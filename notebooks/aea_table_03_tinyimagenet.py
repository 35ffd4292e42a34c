# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 3: TinyImageNet-C
#
# Two hundred classes, images of 64 px, and a ResNet-50: sixty times the parameters of the CIFAR
# network, and many more that adapt. The loss is that of [Table 2](aea_table_02_cifar100),
#
# $$
# \mathcal{L} = \overline{H} + \mathcal{L}_\text{SFEA} + 25\, \mathcal{L}_\text{LCS},
# \qquad C_0 = 0.66 .
# $$ (tiny-loss)
#
# **Do the same weights work on a larger network?**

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

lab = Lab.of("aea_table_03", globals())

# %% [markdown]
# The paper gives neither a recipe nor an input size for its network, so at every scale ours is an
# approximation, fine-tuned from ImageNet's weights. TinyImageNet {cite}`le2015tiny` was cut from
# ImageNet, so those weights may know our test images. At `reduced` scale we store our corrupted
# images as JPEG, as the released ones are. Those were made from other photographs, so compare the
# order of the rows, not their level.

# %% tags=["runs"]
tiny = lab.benchmark("tinyimagenet_c_as_jpeg", "baseline")
runs = {("long", report.title(m)): tiny.runs(m) for m in ["source", "bn", "tent", "aea"]}

shorter = lab.benchmark("tinyimagenet_c")
parts = {
    "short": (lab.benchmark(shorter.name, "baseline"), ["source", "bn", "tent", "shot", "aea"]),
    "four": (lab.benchmark(shorter.name, "sweep"), ["t3a", "note", "conjugate_pl", "eata", "sar"]),
    "few": (lab.benchmark(shorter.name, "sweep", images=320), ["tea"]),
    "spread": (lab.benchmark(shorter.name, "spread"), ["tent", "aea"]),
}
for part, (benchmark, methods) in parts.items():
    runs |= {(part, report.title(method)): benchmark.runs(method) for method in methods}

# %% [markdown]
# ## The result

# %%
rows = report.blocks(lab.records(runs))
main, paper = rows["long"], report.published("aea", 3).rename(report.title)
report.error_table(main, paper, tiny)

# %% tags=["remove-input"]
report.standing(main, "AEA", paper)

# %% tags=["remove-input"]
lead = paper - paper.loc["AEA"]
over_tent = report.margin(main, "AEA", "TENT")
on_each = {name: over_tent.only([name]) for name in over_tent.corruptions}
weakest = min(on_each, key=lambda name: on_each[name].mean)
report.checked(
    lab,
    f"""
    AEA leads TENT by {over_tent:points}, with {over_tent.seeds_text}, where the paper has
    {lead.loc["TENT", "mean"]:.1f}. Its one clear loss is on {weakest} ({on_each[weakest].text()}),
    and the paper has a loss there too ({report.signed(lead.loc["TENT", weakest])}).
    """,
    over_tent.sign > 0,
    [name for name, margin in on_each.items() if margin.sign < 0] == [weakest],
    lead.loc["TENT", weakest] < 0,
)

# %% [markdown]
# ## The other methods, on shorter streams
#
# At `reduced` scale, the next four tables have streams of half the length, no JPEG step, and
# another checkpoint of the same recipe. They are too short for a verdict. At the other scales the
# two benchmarks are the same.

# %% tags=["hide-input"]
short = rows["short"]
report.error_table(short, paper, shorter)

# %% [markdown]
# The next methods see only a part of that benchmark, and TEA sees a smaller part still. Each table
# scores every row on the same images.

# %% tags=["hide-input"]
report.error_table(report.common_part(short | rows["four"]), benchmark=shorter)

# %% tags=["hide-input"]
report.error_table(report.common_part(short | rows["few"]), benchmark=shorter)

# %% [markdown]
# ## AEA Table 17: the spread
#
# Where a stream is a part of the test set, each seed also meets other images. That widens the
# spread of both methods.

# %% tags=["hide-input"]
deviations = report.published("aea", 3, field="std").rename(report.title)
report.spread_table(rows["spread"], deviations, shorter)

# %% [markdown]
# ## The claims
#
# The last margin is TENT's standard deviation over seeds minus AEA's.

# %% tags=["hide-input"]
gate = report.Gate.of(short, "TENT", still="BN")
SHORTER = "TinyImageNet-C, shorter streams"
report.verdicts(
    lab.scale,
    report.beats(
        3, main, "AEA", "TENT", lead.loc["TENT"], still="BN", on="TinyImageNet-C", primary=True
    ),
    report.beats(3, short, "AEA", "TENT", lead.loc["TENT"], still="BN", on=SHORTER),
    report.beats(3, short, "AEA", "SHOT", lead.loc["SHOT"], still="BN", on=SHORTER),
    report.varies_no_more(21, rows["spread"], "AEA", "TENT", on=SHORTER, gate=gate),
)

# %% tags=["remove-input"]
with_seeds = report.margin(rows["spread"], "AEA", "TENT")
report.Prose(f"""
On the {len(with_seeds.corruptions)} shorter streams that have {with_seeds.seeds_text}, AEA's lead
over TENT is {with_seeds:points}.
""")

# %% tags=["remove-input"]
report.remake(lab)
