# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 11: vision transformers
#
# On a ResNet, much of every method's gain comes from the batch's statistics. A vision transformer
# {cite}`dosovitskiy2021vit` has none. LayerNorm standardises each token by itself,
#
# $$
# \operatorname{LN}(h) = \gamma \odot \frac{h - \mu(h)}{\sigma(h)} + \beta ,
# $$ (layer-norm)
#
# so all gain must come from the gradient steps on $\gamma$ and $\beta$. **Does AEA help there?**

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

lab = Lab.of("aea_table_11", globals())

# %% [markdown]
# The paper gives no recipe for its ViT-S/16, so ours is an approximation, fine-tuned from
# ImageNet's weights. AEA's code feeds ViT-B/16 images with ImageNet's mean and deviation, which are
# not those it was trained with. We do so too, and at `reduced` scale we also store the corrupted
# images as JPEG, [like the released ones](aea_table_09_imagenet). One more run, of the unadapted
# network on snow, has the mean and deviation that it was trained with.
#
# Every method has the rate 0.001, which the paper's Appendix C gives for all its experiments. On
# ViT-B/16, TENT and AEA also get the rate that is best on speckle noise, which no table tests.

# %% tags=["runs"]
SMALL, SHRUNK, BASE = "ViT-S/16", "ViT-S/16 on smaller inputs", "ViT-B/16"
vits = {
    SMALL: lab.benchmark("vit_cifar10_c_96px", "baseline"),
    SHRUNK: lab.benchmark("vit_cifar10_c", "baseline"),
    BASE: lab.benchmark("vit_imagenet_c_as_sar", "sweep"),
}
runs = {
    (network, report.title(method)): benchmark.runs(method)
    for network, benchmark in vits.items()
    for method in ["source", "tent", "sar", "aea"]
    if (network, method) != (SMALL, "sar")
}
snow = vits[BASE].replace(corruptions=["snow"])
as_trained = snow.replace(model=lab.benchmark("vit_imagenet_c").model)
runs["statistics", "ImageNet's"] = snow.runs("source")
runs["statistics", "its own"] = as_trained.runs("source")

contenders = {"TENT, tuned": ("tent", {}), "AEA, tuned": ("aea", {})}
held_out = vits[BASE].replace(corruptions=["speckle_noise"])
tuning = lab.tuning(held_out, contenders, start=(1e-4, 0.01))
runs |= {(BASE, label): row for label, row in tuning.runs_on(vits[BASE]).items()}

# %% [markdown]
# ## The result
#
# ### ViT-B/16 on ImageNet-C
#
# These are the paper's own weights. AEA's row is not legible in our copy of the paper, whose text
# says that it is the best.

# %%
rows = report.blocks(lab.records(runs))
by_statistics = rows["statistics"]
on_cifar, on_imagenet = (
    report.published("aea", 11, dataset).rename(report.title)
    for dataset in ("cifar10_c", "imagenet_c")
)
paper = {SMALL: on_cifar, SHRUNK: on_cifar, BASE: on_imagenet}
report.error_table(rows[BASE], paper[BASE], vits[BASE])

# %% tags=["remove-input"]
base = rows[BASE]
shared = report.margin(base, "AEA", "TENT")
tuned = report.margin(base, "AEA, tuned", "TENT, tuned")
noise, others = tuned.only(tuned.corruptions[:1]), tuned.only(tuned.corruptions[1:])
rate = {label: row[0].run.method.options.get("lr") for label, row in base.items()}
as_in_paper, own = (row[0].error for row in by_statistics.values())
report.checked(
    lab,
    f"""
    **At the paper's rate AEA is far ahead of TENT**, by {shared:points}. Both do better at higher
    rates: TENT's best is {rate["TENT, tuned"]:g}, and AEA's {rate["AEA, tuned"]:g}. AEA then leads
    by {tuned:points}. Most of that is on Gaussian noise ({noise.text()}), where tuned TENT
    collapses. On the other three corruptions the margin is {others.text()}.

    On snow the unadapted network's error is {as_in_paper:.1f} % with ImageNet's mean and deviation,
    and {own:.1f} % with its own. So there the preprocessing causes much of the error, and only the
    tuned rows do better than simply mending it.
    """,
    shared.sign > 0 and tuned.low > 0 and tuned.high < shared.low,
    noise.mean > 3 * others.mean and base["TENT, tuned"][0].collapsed,
    own < 0.7 * as_in_paper,
    all(
        (record.error < own) == ("tuned" in label)
        for label, row in base.items()
        for record in row
        if record.run.shift.corruption == "snow"
    ),
)

# %% [markdown]
# ### ViT-S/16 on CIFAR-10-C

# %% tags=["hide-input"]
report.error_table(rows[SMALL], paper[SMALL], vits[SMALL])

# %% tags=["remove-input"]
small = rows[SMALL]
lead, gain = (report.margin(small, "AEA", rival) for rival in ("TENT", "Source"))
thirds = report.thirds(small, "AEA", "TENT")
ours, theirs = (table.loc["Source", "mean"] for table in (report.mean_errors(small), on_cifar))
report.checked(
    lab,
    f"""
    AEA improves on the source model ({gain:points}), but less than TENT does: its margin over TENT
    is {lead.text()}, with {lead.seeds_text}. It leads in the first third of the stream
    ({thirds["first"].text()}), and falls behind by the last ({thirds["last"].text()}).

    We did not tune the rate.
    [A ResNet-56](aea_table_02_cifar100) has the same pattern at that rate, and
    there [tuning puts AEA ahead](aea_step_length). Our network is also weaker than the paper's,
    with {ours:.1f} % error before adapting against {theirs:.1f}. So that result is for this
    stand-in at this rate, and does not show that AEA fails on transformers.
    """,
    lead.sign < 0 < gain.sign,
    thirds["last"].sign < 0 < thirds["first"].sign,
    ours > theirs,
)

# %% [markdown]
# ## ViT-S/16 on smaller inputs, with SAR
#
# SAR takes two passes for each step, so we run it only on a cheaper stand-in. At `reduced` scale
# this ViT-S gets inputs of 64 px, where the first gets 96, and its streams are half as long. We
# chose 96 px after seeing these runs, to come nearer to the paper's accuracy. At the other scales
# the two networks are the same.

# %% tags=["hide-input"]
report.error_table(rows[SHRUNK], paper[SHRUNK], vits[SHRUNK])

# %% [markdown]
# ## The claims
#
# The primary part has ViT-B/16, since those are the paper's own weights, and the paper's rate.

# %% tags=["hide-input"]
claims = []
for network in (BASE, SMALL, SHRUNK):
    block, quoted = rows[network], paper[network]
    for rival in [label for label in ("TENT", "SAR") if label in block]:
        published = quoted.loc[rival] - quoted.loc["AEA"] if "AEA" in quoted.index else None
        details = {"still": "Source", "on": network, "primary": (network, rival) == (BASE, "TENT")}
        if network != BASE:
            details["limit"] = "The fine-tuning is ours, on small inputs."
        claims.append(report.beats(16, block, "AEA", rival, published, **details))
claims.append(report.beats(16, rows[BASE], "AEA, tuned", "TENT, tuned", still="Source", on=BASE))
report.verdicts(lab.scale, *claims, unadapted=[(small["Source"], on_cifar.loc["Source"])])

# %% tags=["remove-input"]
report.remake(lab)
