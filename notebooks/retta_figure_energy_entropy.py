# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA's energy against entropy
#
# A sure prediction has an entropy near zero, and its energy is then minus its largest logit:
#
# $$
# H \to 0 \quad \Longrightarrow \quad E \to -\max_k z_k
# $$ (sure-energy)
#
# The paper says that entropy minimisation stops short of that corner, and that ReTTA gets there.
# **Where do the test images lie once each method has adapted?**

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
import numpy as np

from tta import report
from tta.runs import Lab, Record

lab = Lab.of("retta_figure_energy_entropy", globals())

# %% [markdown]
# ## The runs
#
# The paper's count of right answers matches its variant on SAR and not its default on DeYO, so that
# is the ReTTA here. The images are probed after the stream; the slides do not say when theirs were.
# The network and the two corruptions are the paper's.

# %% tags=["runs"]
in_the_paper = lab.corruptions or ["contrast", "jpeg_compression"]
stream = lab.benchmark("imagenet_c", "baseline").replace(corruptions=in_the_paper)
after = stream.probing("confidence", after=[stream.batches])
runs = {
    "Source": stream.probing("confidence", after=[0]).runs("source"),
    "SAR": after.runs("sar"),
    "ReTTA": after.runs("retta", base="sar"),
}
gate_runs = {"SAR": stream.runs("sar"), "Source": stream.runs("source")}

# %% [markdown]
# ## The result

# %%
records = lab.records(runs)
frame = report.probed(records)
first = frame[frame.seed == stream.seeds[0]]
shape = {"rows": len(stream.corruptions), "sharex": True, "sharey": True, "squeeze": False}
axes = report.panels(3, height=2.2, **shape)
for line, corruption in zip(axes, stream.corruptions, strict=True):
    for panel, label in zip(line, records, strict=True):
        report.energy_entropy(panel, first[(first.row == label) & (first.corruption == corruption)])
        panel.set_title(f"{label}, {corruption.replace('_', ' ')}")
        panel.label_outer()
report.figure(
    axes,
    "Each probed image by energy and entropy, with the first seed. Right answers are in the "
    "method's colour, and wrong ones are grey crosses.",
    report.caption(records, stream),
)

# %% [markdown]
# ## The claims
#
# Each margin is over SAR alone. "Near zero" is below 0.1 nats, which is our choice. The paper's one
# margin is 1,350 images of 50,000, on contrast.


# %% tags=["hide-input"]
def near_zero(record: Record) -> float:
    return 100 * np.mean(np.array(record.probed["entropy"]) < 0.1)


sure = report.margin(records, "ReTTA", "SAR", near_zero)
lower = report.margin(records, "SAR", "ReTTA", lambda record: record.probe("energy"))
right = report.margin(records, "ReTTA", "SAR", lambda record: 100 * record.probe("correct"))
gate = report.Gate.of(lab.records(gate_runs), "SAR", still="Source")
on = "ReTTA on SAR"
claims = [
    report.Claim(25, f"{on} leaves more images near zero entropy", sure, gate=gate, primary=True),
    report.Claim(25, f"{on} leaves them at a lower energy", lower, unit="nats", gate=gate),
]
if "contrast" in stream.corruptions:
    text, theirs = f"{on} gets more of them right, on contrast", 100 * 1350 / 50_000
    claims.append(report.Claim(25, text, right.only(["contrast"]), theirs, gate=gate))
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
energies = frame.groupby("row").energy.mean()
report.Prose(f"""
For scale, SAR lowers the mean energy by {energies["Source"] - energies["SAR"]:.2f} nats from
Source's, batch statistics included, and ReTTA's terms by another
{energies["SAR"] - energies["ReTTA"]:.2f}. Score matching's part of the step is
{100 * report.ssm_share(records["ReTTA"]):.1f} % as long as entropy's, and [the gate](verdict_rule)
asks for 5.
""")

# %% tags=["remove-input"]
report.remake(lab)
