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
# adaptation* repairs it while it works: each batch is predicted, and then used for one small
# update, with no labels and no training data. The usual update makes the model surer of its own
# answers, by lowering their entropy {cite}`wang2021tent`.
#
# Entropy says how undecided a model is between its classes. *Energy* is a second number from the
# same outputs. It is low when some class responds strongly, and high when none does, as often
# happens on a corrupted image. Two papers say that adaptation should lower the energy too.
#
# - **AEA**, *adaptive energy alignment* {cite}`choi2025aea`, claims that this makes adaptation
#   faster and more accurate than TENT, the method that lowers only the entropy.
# - **ReTTA**, from *rethinking entropy in test-time adaptation* {cite}`park2025retta`, claims that
#   it improves DeYO, a method that learns only from the images that it trusts.
#
# This book reruns their experiments, on their own networks where we can and else on smaller ones.
# It prints our number beside theirs, and gives each claim a verdict.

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
from tta import report
from tta.runs import HELD_OUT, Lab

lab = Lab.of("front_page", globals())
cifar, mild = lab.benchmark("cifar10_c"), lab.benchmark("mild", "sweep")
imagenet = lab.benchmark("imagenet_c", "baseline").replace(
    corruptions=["gaussian_noise", "defocus_blur", "contrast", "jpeg_compression"]
)
in_ttab = lab.benchmark("imagenet_c_in_ttab")
shifted = lab.benchmark("label_shift_gn_cifar10", "spread")
on_vit = lab.benchmark("label_shift_vit_pretrained", "spread")
runs = {
    **{("aea", report.title(m)): cifar.runs(m) for m in ["source", "bn", "tent", "aea"]},
    ("aea", "EM + SFEA"): cifar.runs("aea", lcs_weight=0),
    **{("shared", report.title(m)): mild.runs(m) for m in ["tent", "deyo", "aea"]},
    ("shared", "ReTTA"): mild.runs("retta"),
    **{("ImageNet", report.title(m)): in_ttab.runs(m) for m in ["tent", "aea"]},
    **{
        (block, report.title(method)): stream.runs(method)
        for block, stream in {"shuffled": imagenet, "label shift": shifted, "ViT": on_vit}.items()
        for method in ["deyo", "retta"]
    },
}

# Tuned runs: the head-to-head's for four of its contenders, and three on each checkpoint.
match = lab.benchmark("mild", "match")
checkpoints = {
    "ResNet-20": lab.benchmark("cifar10_c_resnet20", "baseline"),
    "CIFAR-10": cifar,
    "CIFAR-100": lab.benchmark("cifar100_c"),
    "ResNet-56": lab.benchmark("cifar100_c_resnet56", "baseline"),
}
four = {report.title(m): (m, {"optimizer": "sgd"}) for m in ["tent", "deyo", "aea"]}
four["ReTTA"] = ("retta", {"optimizer": "sgd"})
three = {"TENT": ("tent", {}), "EM + SFEA": ("aea", {"lcs_weight": 0}), "AEA": ("aea", {})}
# Each has the test, the corruptions to tune on, the contenders, and the first grid.
tuned_blocks = {"tuned": (match, ["speckle_noise"], four, (3e-4, 0.03))}
two = {label: three[label] for label in ("TENT", "AEA")}
for block, name in {"ResNet-50": "imagenet_c_in_ttab", "ViT-B": "vit_imagenet_c_as_sar"}.items():
    tuned_blocks[block] = (lab.benchmark(name, "sweep"), ["speckle_noise"], two, (1e-4, 0.01))
for name, benchmark in checkpoints.items():
    runs |= {(name, report.title(m)): benchmark.runs(m) for m in ["tent", "aea"]}
    tuned_blocks[f"{name}, tuned"] = (benchmark, HELD_OUT, three, (3e-4, 0.03))


def tuned(finish: bool) -> dict:
    found = {}
    for block, (test, corruptions, contenders, start) in tuned_blocks.items():
        held_out = test.replace(corruptions=corruptions)
        tuning = lab.tuning(held_out, contenders, start, finish)
        found |= {(f"{block}: grid", key): group for key, group in tuning.runs.items()}
        found |= {(block, label): group for label, group in tuning.runs_on(test).items()}
    return found


runs |= tuned(finish=False)

# %% [markdown]
# ## What we found
#
# A margin is in points of accuracy, and each ± is a 95 % interval.

# %% tags=["remove-input"]
blocks = report.blocks(lab.records(runs | tuned(finish=True)))
records = blocks["aea"]
paper = report.published("aea", 5, "cifar10_c")["mean"].rename(report.title)
paper["BN"] = report.published("aea", 1).loc["bn", "mean"]
pairs = [("AEA", "TENT"), ("DeYO", "TENT"), ("ReTTA", "DeYO"), ("ReTTA", "AEA")]
shared, own = ({p: report.margin(blocks[b], *p) for p in pairs} for b in ("shared", "tuned"))
lead = {name: report.margin(blocks[name], "AEA", "TENT") for name in checkpoints}
tuned_lead, energy_alone = (
    {name: report.margin(blocks[f"{name}, tuned"], label, "TENT") for name in checkpoints}
    for label in ("AEA", "EM + SFEA")
)
shallower = [name for name in checkpoints if name != "ResNet-56"]
left = [tuned_lead[name].mean for name in shallower]
retta_blocks = ("shuffled", "label shift", "ViT")
over_deyo = [report.margin(blocks[b], "ReTTA", "DeYO") for b in retta_blocks]
retta_paper = report.published("retta", 1)[over_deyo[0].corruptions].mean(axis=1)
retta_lead = retta_paper["retta"] - retta_paper["deyo"]
large = {b: report.margin(blocks[b], "AEA", "TENT") for b in ("ImageNet", "ResNet-50", "ViT-B")}
report.checked(
    lab,
    f"""
    **With tuned learning rates AEA clearly beats TENT on three of four CIFAR networks. On all but
    the deepest, a longer step gives TENT most of AEA's gain, with no energy term.**
    At the paper's rate, on corrupted CIFAR-10, its margin is {lead["CIFAR-10"].text()}
    with our network, and {lead["ResNet-20"].text()} with one that its authors published. The paper
    has {paper["TENT"] - paper["AEA"]:.1f}. When each method has its own best rate, AEA [keeps a
    lead](aea_step_length) of {min(left):.2f} to {max(left):.2f} on those two networks and a third,
    though on ours the interval just includes zero.
    The fourth and deepest is different. At the paper's rate AEA's margin there is
    {lead["ResNet-56"].text()}, and tuned it is {tuned_lead["ResNet-56"].text()}. Only on that
    network does the energy term beat tuned TENT without the help of AEA's other term.

    **On ImageNet, with the paper's own weights, AEA leads TENT at the shared rate**, by
    {large["ImageNet"].text()} [with ResNet-50](aea_table_09_imagenet). With both rates tuned, on
    four corruptions, the margin is {large["ResNet-50"].text()} there, and
    {large["ViT-B"].text()} [with a transformer](aea_table_11_transformers).

    **We cannot tell ReTTA from DeYO on its own network.** Its margin is {over_deyo[0].text()} on
    four [shuffled streams](retta_table_01_mild) of ImageNet, with {over_deyo[0].seeds_text}, where
    the paper has {retta_lead:.2f}. Our streams are a ninth as long as the paper's.
    When [the classes come one at a time](retta_table_02_label_shift), we have only small networks.
    The margin is then {over_deyo[1].text()} with a convolutional one, and {over_deyo[2].text()}
    with a transformer.

    ReTTA has no public code. Its formulas can be read in eight ways, and we run
    [one that gives the paper's own figure](retta_readings).
    """,
    {name: m.sign for name, m in tuned_lead.items() if m.sign != 1} == {"CIFAR-10": 0},
    all(tuned_lead[name].high < lead[name].mean / 2 for name in shallower),
    lead["ResNet-56"].sign < 0,
    [margin.sign for margin in energy_alone.values()] == [-1, -1, -1, 1],
    [margin.sign for margin in large.values()] == [1, 0, 1],
    all(report.ssm_share(blocks[b]["ReTTA"]) > 0.05 for b in retta_blocks),
    all(margin.sign == 0 for margin in over_deyo),
    over_deyo[0].high < retta_lead,
)

# %% [markdown]
# ## The verdicts
#
# Each of [the papers' claims](claims) gets one verdict, by [one rule](verdict_rule). "Not tested"
# is a limit of our runs, and says nothing against a paper.
#
# ```{include} claims_summary.txt
# ```
#
# The book is at what we call `reduced` scale: real test images, corruptions that we regenerate,
# and a ninth of ImageNet's validation set. Most networks are smaller than the papers', or trained
# for less time. Each caption lists its departures. [The notes](chapter_notes) have what we found by
# reading the papers.
#
# ## AEA, step by step
#
# Five rows lead from the unadapted model to AEA. *Source* does not adapt. *BN* only normalises each
# batch with its own statistics. *TENT* adds entropy minimisation (EM). *EM + SFEA* adds AEA's
# energy term, source-free energy alignment, and *AEA* adds its second term too.

# %% tags=["remove-input"]
frame = report.by_batch(records, window=20)
frame = frame[frame.batches >= min(5, cifar.batches - 1)]
axes = report.panels(2, width_ratios=[2, 3])
means = report.mean_errors(records)["mean"].sort_values(ascending=False)
bars = axes[0].barh(means.index, 100 - means, color=[*map(report.colour, means.index)])
axes[0].bar_label(bars, fmt="%.1f", padding=2)
axes[0].set(xlabel="Accuracy over the stream (%)", xlim=(0, 100))
report.lines(axes[1], frame[frame.row != "Source"], "batches", "accuracy")
report.figure(
    axes,
    "One network on corrupted images. On the right is the accuracy over the last 20 batches, "
    "averaged over the corruptions, ± 1 deviation over seeds.",
)

# %% tags=["remove-input"]
steps = {
    "batch statistics alone": ("BN", "Source"),
    "lowering entropy as well": ("TENT", "BN"),
    "AEA's energy term on top of that": ("EM + SFEA", "TENT"),
    "AEA's second term on top of that": ("AEA", "EM + SFEA"),
    "**all of AEA, over TENT**": ("AEA", "TENT"),
}
lines = ["| Points of accuracy from | Ours | AEA's paper |", "|---|---|---|"]
for subject, (higher, lower) in steps.items():
    ours, theirs = report.margin(records, higher, lower), paper[lower] - paper[higher]
    lines.append(f"| {subject} | {ours.text()} | {report.signed(theirs)} |")
report.Prose("\n".join([*lines, "", f"Ours is from {report.stand_in(records['AEA'])}."]))

# %% [markdown]
# ## Both papers, with tuned learning rates
#
# One learning rate for all is not neutral, because an added term also lengthens the step. So we
# also set the methods [head to head](head_to_head). Each gets the rate that was best on a
# corruption that no table tests. Nothing but the rate is tuned.

# %% tags=["remove-input"]
lines = ["| Points of accuracy | At one shared rate | Each at its tuned rate |", "|---|---|---|"]
lines += [f"| {' over '.join(p)} | {shared[p].text()} | {own[p].text()} |" for p in pairs]
first, second = (
    f"{report.stand_in(blocks[b]['ReTTA'])}, {margins[pairs[0]].seeds_text}"
    for b, margins in {"shared": shared, "tuned": own}.items()
)
report.Prose("\n".join([*lines, "", f"Shared: {first}. Tuned: {second}."]))

# %% tags=["remove-input"]
report.checked(
    lab,
    """
    On these four corruptions ReTTA cannot be told from DeYO. With
    tuned rates both are ahead of AEA, which says nothing of ReTTA's own terms. The tuned streams
    are half as long as the others, and end [before AEA draws ahead](aea_step_length) of TENT.
    """,
    own["AEA", "TENT"].sign == 0,
    shared["ReTTA", "DeYO"].sign == own["ReTTA", "DeYO"].sign == 0,
    own["ReTTA", "AEA"].sign == report.margin(blocks["tuned"], "DeYO", "AEA").sign == 1,
)

# %% [markdown]
# ## Where to go
#
# | To | Read |
# |---|---|
# | learn the field | [The problem](chapter_problem), then [Entropy and energy](chapter_energy) |
# | understand the papers | [AEA](chapter_aea), [ReTTA](chapter_retta) |
# | see what held | [The claims](claims), and [AEA's Table 1](aea_table_01_cifar10) |
# | find a table or figure of either paper | [Every table and figure](by_number) |
# | choose a method | [When adaptation hurts](when_it_hurts), then [Head to head](head_to_head) |
# | reimplement a method | [Notes on the papers](chapter_notes), [The methods](chapter_methods) |
# | rerun a figure | [Running](../guide/running) |
# | try a new method | [Try a new method](guide_new_loss), then [Tuned baselines](baselines) |
# | adapt your own model | [Adapt your own model](guide_own_model) |
# | cite the book, or reuse a table | [Citing and reuse](../guide/citing) |
