# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Test-time adaptation with energy
#
# A classifier that was trained on clean images fails on noisy, blurred or foggy ones. *Test-time
# adaptation* repairs it while it works, with no labels and no training data. The usual method,
# TENT {cite}`wang2021tent`, makes the model surer of its own answers, by lowering their *entropy*.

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

# %% tags=["remove-cell", "runs"]
import numpy as np
from PIL import Image, ImageOps
from skimage.data import chelsea

import tta
from tta import report
from tta.runs import Lab

lab = Lab.of("front_page", globals())
cifar = lab.benchmark("cifar10_c_resnet20", "sweep")
runs = {
    "before": cifar.probing("cat", after=[0], images=64).runs("source"),
    "after": cifar.probing("cat", after=[cifar.batches], images=64).runs("aea"),
    "unadapted": cifar.runs("source"),
}
for page in ("what_helps", "aea_table_05", "aea_table_09", "aea_table_11", "retta_table_01"):
    runs |= {((page, block), label): row for (block, label), row in lab.runs_of(page).items()}

# %% tags=["remove-input"]
CLASSES = ["plane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
cat = np.asarray(ImageOps.fit(Image.fromarray(chelsea()), (32, 32)))
records = lab.records(runs)
before, after, unadapted = (records.pop(label) for label in ("before", "after", "unadapted"))


def answer(record: object, side: int = 1) -> str:
    probed = record.probed
    return f"{CLASSES[probed['predicted'][side]]} {100 * probed['confidence'][side]:.0f} %"


axes = report.panels(1 + len(after), height=2.2)
axes[0].figure.set_figwidth(6.2)
axes[0].imshow(cat)
axes[0].set(title="clean", xlabel=f"{answer(before[0], side=0)}", xticks=[], yticks=[])
for panel, first, last in zip(axes[1:], before, after, strict=True):
    shift = last.run.shift
    panel.imshow(tta.corrupt(cat[None], shift.corruption, shift.severity)[0])
    answers = f"{answer(first)}\n↓\n{answer(last)}"
    panel.set(title=shift.corruption.split("_")[-1], xlabel=answers, xticks=[], yticks=[])
for panel in axes:
    panel.xaxis.label.set_size(12)
    panel.title.set_size(12)
report.figure(
    axes,
    "A cat at CIFAR's 32 pixels, and a network's answers before and after adapting by AEA to other "
    "images with the same corruption. Over all those images, its accuracy goes from "
    f"{report.amount(unadapted).mean:.0f} to {report.amount(after).mean:.0f} %.",
    f"The photograph is by Stefan van der Walt (CC0). {report.caption({'AEA': after})}",
)

# %% [markdown]
# *Energy* is a second number from the same outputs. It is high when no class responds strongly, as
# often happens on a corrupted image. Two papers say that adaptation should lower it too: **AEA**
# {cite}`choi2025aea` and **ReTTA** {cite}`park2025retta`. Each adds two terms to an entropy loss,
# one with energy and one without. This book reruns their experiments.
#
# ## Does energy help?

# %% tags=["remove-input"]
rows = report.blocks(records)
RESNET20, TUNED = "ResNet-20, CIFAR-10", ("AEA, tuned", "TENT, tuned")
small = report.margin(rows["aea_table_05", "CIFAR-10-C, AEA's ResNet-20"], "AEA", "TENT")
large = report.margin(rows["aea_table_09", "main"], "AEA", "TENT")
small_tuned = report.margin(rows["what_helps", RESNET20], "AEA", "TENT")
large_tuned = report.margin(rows["aea_table_09", "four"], *TUNED)
retta = report.margin(rows["retta_table_01", "imagenet"], "ReTTA", "DeYO")
roid = report.margin(rows["what_helps", RESNET20], "ROID", "AEA")
five = [own for (page, _), own in rows.items() if page == "what_helps" and "ROID" in own]
PAIRS = [("TENT + SFEA", "TENT"), ("AEA", "TENT"), ("ROID", "AEA")]
energy_alone, aea_leads, roid_leads = ([report.margin(own, *p) for own in five] for p in PAIRS)
on_vit = report.margin(rows["aea_table_11", "ViT-B/16"], *TUNED)
report.checked(
    lab,
    f"""
    **Not reliably, once every method has its best learning rate.** At its paper's rate AEA does
    beat TENT: by {small:points} of accuracy on its authors' CIFAR network, and by {large.text()} on
    ImageNet (± is a 95 % interval). But added terms also lengthen the gradient step. With both
    rates tuned, the margins are {small_tuned.text()} and, on four of the corruptions,
    {large_tuned.text()}. On a transformer AEA still leads, mostly because tuned TENT collapses on
    noise. On the figure's five CIFAR networks, its energy term alone harms tuned TENT on three and
    helps on two; with both its terms, AEA clearly leads on three and trails on none. ReTTA cannot
    be told from DeYO, the method that it extends, on the paper's own network ({retta.text()}). And
    ROID, which has no energy term but costs more, clearly beats tuned AEA on four of the five, and
    by {roid.text()} on that of AEA's authors. We could not test ReTTA's claims on label shift, or
    AEA's on segmentation, with their own networks and data. Our ImageNet is a ninth of theirs.
    """,
    small.sign == large.sign == small_tuned.sign == roid.sign == 1,
    small_tuned.high < small.mean / 2 and large_tuned.sign == retta.sign == 0,
    on_vit.sign == 1 and on_vit.only(["gaussian_noise"]).mean > on_vit.values.sum() / 2,
    sorted(lead.sign for lead in energy_alone) == [-1, -1, -1, 1, 1],
    sorted(lead.sign for lead in aea_leads) == [0, 0, 1, 1, 1],
    min(lead.mean for lead in aea_leads) > 0,
    sorted(lead.sign for lead in roid_leads) == [0, 1, 1, 1, 1],
)

# %% [markdown]
# ```{raw} html
# <p><a href="what_helps.html"><img src="files/what_helps_1.png" width="540"
# alt="What each term adds to each tuned method. The page “What helps?” has the values."></a></p>
# ```
#
# SFEA is AEA's energy term and LCS its other one; TCC is ReTTA's term without energy. We also gave
# each of [the papers' claims](claims) a verdict. "Not tested" says nothing against a paper.
#
# ```{include} claims_summary.txt
# ```
#
# ## Where to go
#
# | To | Read |
# |---|---|
# | learn the field | [The problem](chapter_problem), then [Entropy and energy](chapter_energy) |
# | understand the papers | [AEA](chapter_aea), [ReTTA](chapter_retta), [Notes](chapter_notes) |
# | see the evidence | [What helps?](what_helps), [The claims](claims) |
# | find a table or figure of either paper | [Every table and figure](by_number) |
# | adapt your own model | [Which method?](advice), then [Adapt your own model](guide_own_model) |
# | try a new method | [Try a new method](guide_new_loss), then [Tuned baselines](baselines) |
# | rerun a page, or cite it | [Running](../guide/running), [Citing and reuse](../guide/citing) |
