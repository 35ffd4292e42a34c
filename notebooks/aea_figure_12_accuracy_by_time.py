# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Figure 12: accuracy by time
#
# A method that needs half the batches is no faster if each takes twice as long. AEA's terms need
# only the logits and the classifier, so its step should cost what TENT's does:
#
# $$
# t_\text{step} = t_\text{forward} + t_\text{backward} + O(BKd) .
# $$ (step-cost)
#
# SAR makes two passes in each direction, TEA about twenty, and TTT one for every image.
# **Who is ahead after the same number of seconds?**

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
from tta.runs import Lab, Record

lab = Lab.of("aea_figure_12", globals())

# %% [markdown]
# The result of these runs is their time, so all of them must come from one machine. TEA and TTT are
# slow, and get ten batches. We count each batch as taking its method's median time, which leaves
# out the warm-up of a process and any stall of the machine.

# %% tags=["runs"]
cifar, one_seed = (
    lab.benchmark("cifar10_c", b).replace(timed_on=lab.timed_on) for b in ("curve", "picture")
)
short = one_seed.replace(images=min(one_seed.images, 10 * one_seed.batch_size))
runs = {
    "BN": one_seed.runs("bn"),
    "TENT": cifar.runs("tent"),
    "SAR": one_seed.runs("sar"),
    "SHOT": one_seed.runs("shot"),
    "TEA": short.runs("tea"),
    "TTT": short.runs("ttt"),
    "AEA": cifar.runs("aea"),
}
untimed = cifar.replace(timed_on=None)
gate_runs = {"TENT": untimed.runs("tent"), "BN": untimed.runs("bn")}

# %% [markdown]
# ## The result

# %%
records = lab.records(runs)
frame = report.by_batch(records, window=30)
step = frame.groupby("row", sort=False).step.median()
frame["seconds"] = frame.batches * frame.row.map(step)
axes = report.panels(4, rows=2, height=2.1, sharex=True, sharey=True)
axes[0, 0].set_xscale("log")
axes[0, 0].xaxis.set_major_formatter("{x:g}")
shown = frame[frame.batches >= min(5, short.batches - 1)].rename(columns={"seconds": "Seconds"})
report.small_multiples(axes, shown, "Seconds", "accuracy")
report.figure(
    axes,
    "Online accuracy over the last 30 batches, against the time spent adapting, from the fifth "
    "batch on. The pale lines are the other methods.",
    report.caption(records, cifar),
)

# %% tags=["remove-input"]
ratios = ", ".join(f"{label} {ratio:.2f}" for label, ratio in (step / step["TENT"]).items())
report.Prose(f"""
TENT's median step takes {1000 * step["TENT"]:.0f} ms. In those units: {ratios}. The runs follow one
another, so a tenth either way may be the machine's drift.
""")

# %% [markdown]
# ## The claims
#
# Each method gets the time that TENT needs for half of its stream, and is scored on the batches
# that it finishes in the second half of that time. AEA does all of TENT's work and more, so we
# never count its step as the shorter. The interval does not cover the clock's noise.

# %% tags=["hide-input"]
budget = frame[frame.row == "TENT"].seconds.max() / 2


def in_time(record: Record) -> float:
    charged = max(step[report.title(record.run.method.name)], step["TENT"])
    last = min(max(1, int(budget / charged)), cifar.batches)
    correct, samples = (record.column(c)[last // 2 : last].sum() for c in ("correct", "samples"))
    return 100 * correct / samples


sooner = report.margin(records, "AEA", "TENT", in_time)
gate = report.Gate.of(lab.records(gate_runs), "TENT", still="BN")
text = "At one learning rate, AEA is more accurate than TENT after the same time"
report.verdicts(
    lab.scale,
    report.Claim(
        19,
        text,
        sooner,
        gate=gate,
        primary=True,
        limit="Their steps cost the same, so this is much like claim 10.",
    ),
)

# %% [markdown]
# The book's times are from a CPU. The paper's are from a GPU, where the ratios
# between methods differ. The claim's other half, on memory, is [Table 18](aea_table_18_memory).

# %% tags=["remove-input"]
report.remake(lab)
