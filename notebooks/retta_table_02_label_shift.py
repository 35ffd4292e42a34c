# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA Table 2: label shift
#
# A camera sees one kind of thing for a while, and then another. In the extreme, the classes come
# one at a time:
#
# $$
# p_t(y) = \begin{cases} 1 & \text{if } y \text{ is the class whose turn it is} \\
# 0 & \text{otherwise.} \end{cases}
# $$ (label-shift)
#
# A batch's statistics then describe a class and not the corruption, so this test {cite}`niu2023sar`
# uses networks without BatchNorm. Entropy minimisation can now succeed by predicting one class for
# good. **Does ReTTA hold up better than DeYO?**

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
from tta.runs import HELD_OUT, Lab, Record

lab = Lab.of("retta_table_02", globals())

# %% [markdown]
# ## The runs
#
# At `reduced` scale small networks stand in for the paper's two. A stand-in should pass a *gate*:
# at the paper's learning rate, on corruptions that no table tests, DeYO beats Source. Otherwise
# there is no working method for ReTTA to improve. As in the paper, a class lasts 100 images.
#
# - **GroupNorm:** the ResNet-26 that MEMO's authors published {cite}`zhang2022memo`, on CIFAR-10-C,
#   at the rate 0.00025. We chose it after a trial of DeYO on four of the table's corruptions.
# - **ViT:** a ViT-Tiny that learnt from ImageNet, and that we fine-tuned on CIFAR-100, at the rate
#   0.001. It is the only such recipe that we tried. Its streams have half of the test set.
#
# ReTTA is [our reading](retta_readings) of its formulas, and "DeYO + TCC" has no score matching. We
# add AEA, which the paper's table omits.
#
# One corruption of each family has three seeds, and all fifteen have one.

# %% tags=["runs"]
NETWORKS = {"GroupNorm": "label_shift_gn_cifar10", "ViT": "label_shift_vit_pretrained"}
GATE_SEEDS = {"GroupNorm": "many_seeds", "ViT": "spread"}

METHODS = ["source", "tent", "eata", "sar", "aea", "deyo", "retta"]

streams, runs = {}, {}
for network, name in NETWORKS.items():
    held_out = lab.benchmark(name, GATE_SEEDS[network]).replace(corruptions=HELD_OUT)
    parts = {
        "gate": (held_out, ["source", "deyo"]),
        "main": (lab.benchmark(name, "spread"), METHODS),  # four corruptions, three seeds
        "every": (lab.benchmark(name, "baseline"), METHODS),  # all fifteen, one seed
    }
    for part, (stream, methods) in parts.items():
        streams[network, part] = stream
        for method in methods:
            runs[(network, part), report.title(method)] = stream.runs(method)
    runs[(network, "main"), "DeYO + TCC"] = streams[network, "main"].runs("retta", ssm_weight=0)

FRAGILE = {"Fragile GroupNorm": "label_shift_gn", "Fragile ViT": "label_shift_vit"}
for network, name in FRAGILE.items():
    whole, start = lab.benchmark(name, "sweep"), lab.benchmark(name, "sweep", images=320)
    for method in ("source", "tent", "deyo", "aea"):
        runs[(network, "sweep"), report.title(method)] = whole.runs(method)
    for method in ("memo", "tea"):
        runs[(network, "few_batches"), report.title(method)] = start.runs(method)

# %% tags=["hide-cell"]
rows = report.blocks(lab.records(runs))
main, every = ({n: rows[n, part] for n in NETWORKS} for part in ("main", "every"))
quoted = report.published("retta", 2).rename(report.title)
paper = {"GroupNorm": quoted.loc["resnet50_gn"], "ViT": quoted.loc["vit_base_16"]}
paper_lead = {n: table.loc["ReTTA"] - table.loc["DeYO"] for n, table in paper.items()}
gates = {n: report.Gate.of(rows[n, "gate"], "DeYO", still="Source") for n in NETWORKS}

# %% [markdown]
# ## The gate

# %% tags=["hide-input"]
report.summary_table({network: rows[network, "gate"] for network in NETWORKS})

# %% tags=["remove-input"]
seeds_tried = len(streams["GroupNorm", "gate"].seeds)
lost = [r.run.shift.corruption for r in rows["GroupNorm", "gate"]["DeYO"] if r.collapsed]
report.checked(
    lab,
    f"""
    Both pass. DeYO leads Source by {gates["GroupNorm"].lead:points} with GroupNorm, and by
    {gates["ViT"].lead:points} on the ViT.

    With GroupNorm, DeYO also collapses now and then: on {len(lost)} of {seeds_tried} seeds of
    Gaussian blur, and on no other stream. One such run left the gate undecided at three seeds. We
    then fixed their number at {seeds_tried}, before we had any result of ReTTA on this network.
    """,
    all(gate.lead.sign > 0 for gate in gates.values()),
    set(lost) == {"gaussian_blur"},
)

# %% [markdown]
# ## The result
#
# First comes a ResNet with GroupNorm, and then a ViT. The quoted rows are on other data and larger
# networks, so compare their order and not their level. Each seed gives the ViT another half of the
# classes, so its rows vary together, and their differences vary much less.

# %%
report.accuracy_table(main["GroupNorm"], paper["GroupNorm"], streams["GroupNorm", "main"])

# %% tags=["hide-input"]
report.accuracy_table(main["ViT"], paper["ViT"], streams["ViT", "main"])


# %% tags=["remove-input"]
def collapsed_on(records: list[Record]) -> list[str]:
    return [record.run.shift.corruption for record in records if record.collapsed]


four = list(streams["ViT", "main"].corruptions)
largest = {n: set(lead.drop("mean").nlargest(2).index) for n, lead in paper_lead.items()}
on_four = {network: lead.reindex(four).mean() for network, lead in paper_lead.items()}
behind = report.margin(main["GroupNorm"], "EATA", "ReTTA")
lost = {label: collapsed_on(row) for label, row in main["ViT"].items()}
leads = {network: report.margin(main[network], "ReTTA", "DeYO") for network in NETWORKS}
report.checked(
    lab,
    f"""
    **On neither network can we tell ReTTA from DeYO**, though score matching takes part in the
    step. Its margin is {leads["GroupNorm"]:points} with GroupNorm, and {leads["ViT"].text()} on the
    ViT.

    The paper's largest gains are on corruptions that are not among these four: [zoom blur and
    fog](retta_figure_zoom_fog) with GroupNorm, and shot noise and zoom blur on the ViT. On these
    four its lead is {on_four["GroupNorm"]:.2f} and {on_four["ViT"]:.2f} points.

    With GroupNorm, DeYO did not collapse here; [another page](retta_figure_collapse) has a stream
    where it does. EATA is ahead of ReTTA on that network, by {behind:points}. The paper finds the
    opposite order. On the ViT, DeYO and ReTTA each collapse once, on contrast.
    """,
    all(lead.sign == 0 for lead in leads.values()),
    *(report.ssm_share(block["ReTTA"]) > 0.05 for block in main.values()),
    largest == {"GroupNorm": {"zoom_blur", "fog"}, "ViT": {"shot_noise", "zoom_blur"}},
    not collapsed_on(main["GroupNorm"]["DeYO"]),
    behind.sign > 0,
    paper["GroupNorm"].loc["ReTTA", "mean"] > paper["GroupNorm"].loc["EATA", "mean"],
    lost["DeYO"] == lost["ReTTA"] == ["contrast"],
)

# %% [markdown]
# ## All fifteen corruptions
#
# These have one seed. Under label shift that gives [no interval](verdict_rule), and no verdict.

# %% tags=["hide-input"]
report.accuracy_table(every["GroupNorm"], paper["GroupNorm"], streams["GroupNorm", "every"])

# %% tags=["remove-input"]
lost = {label: collapsed_on(row) for label, row in every["GroupNorm"].items()}
lead = report.margin(every["GroupNorm"], "ReTTA", "DeYO")
report.checked(
    lab,
    f"""
    With GroupNorm and this seed, ReTTA's margin over DeYO is {lead:points}. Both collapse on glass
    blur alone. EATA is the most accurate, and never collapses. AEA collapses on
    {len(lost["AEA"])} corruptions and TENT on {len(lost["TENT"])}; AEA's paper makes no claim about
    label shift.
    """,
    all(lost[label] == ["glass_blur"] for label in ("DeYO", "ReTTA")),
    report.mean_errors(every["GroupNorm"])["mean"].idxmin() == "EATA",
    not lost["EATA"],
)

# %% tags=["hide-input"]
report.accuracy_table(every["ViT"], paper["ViT"], streams["ViT", "every"])

# %% tags=["remove-input"]
lost = {label: collapsed_on(row) for label, row in every["ViT"].items()}
lead = report.margin(every["ViT"], "ReTTA", "DeYO")
report.checked(
    lab,
    f"""
    On the ViT, ReTTA's margin over DeYO is {lead:points}, and both collapse on fog alone. Our DeYO
    does not fail on shot noise or zoom blur, so there it leaves ReTTA nothing to rescue.
    """,
    lost["DeYO"] == lost["ReTTA"] == ["fog"],
    report.margin(every["ViT"], "DeYO", "Source").repeats.filter(largest["ViT"]).min() > 0,
)

# %% [markdown]
# ## Two fragile networks
#
# We also trained a GroupNorm ResNet-26 and a small ViT from nothing, for a few epochs of CIFAR-100
# with the optimiser Muon. The rates are the paper's, which we chose for the ResNet after
# a higher one did harm. MEMO and TEA are costly, and saw only the first few
# batches.

# %% tags=["hide-input"]
columns = {}
for network in FRAGILE:
    whole = columns[network, "whole"] = rows[network, "sweep"]
    columns[network, "few batches"] = report.common_part(whole | rows[network, "few_batches"])
report.summary_table(columns)

# %% tags=["remove-input"]
whole = rows["Fragile GroupNorm", "sweep"]
report.checked(
    lab,
    """
    On this ResNet DeYO falls below Source, so it leaves ReTTA nothing to build on. A rate that
    suits one network can harm another of the same kind. It says little of the paper's network, on
    which DeYO gains much.
    """,
    report.margin(whole, "DeYO", "Source").mean < 0,
)

# %% [markdown]
# ## The claims
#
# These networks and images are only analogues of the paper's, so they give no verdict.
# The primary part has the GroupNorm network. We fixed that, and took each gate from the held-out
# corruptions, before we had any result of ReTTA on that network.

# %% tags=["hide-input"]
claims = []
for network, gate in gates.items():
    text, ours = f"{network}: ReTTA beats DeYO", report.margin(main[network], "ReTTA", "DeYO")
    claims.append(
        report.Claim(24, text, ours, paper_lead[network], gate=gate, primary=network == "GroupNorm")
    )
for network, table in zip(FRAGILE, paper.values(), strict=True):
    gate = report.Gate.of(rows[network, "sweep"], "DeYO", still="Source")
    ours = report.margin(columns[network, "few batches"], "Source", "TEA")
    text = f"{network}, under label shift: TEA falls below Source"
    claims.append(report.Claim(23, text, ours, table.loc["Source"] - table.loc["TEA"], gate=gate))
report.verdicts(lab.scale, *claims)

# %% [markdown]
# ## The paper's own table
#
# It needs 100 draws from each of ImageNet's classes, and our sample has about six images of each.
# With the released files, this command makes it:
#
#     tta reproduce retta_table_02 --scale paper --data FOLDER
#
# ImageNet-C is a download of 66 GB (`tta data imagenet_c`), and EATA also needs ImageNet's
# validation set. Allow 18 GB of GPU memory for each worker. The dry run puts it at about 20,000
# hours of one CPU core, three quarters of them for MEMO and TEA, which `--without` leaves out. We
# have not run it.

# %% tags=["remove-input"]
report.remake(lab)
