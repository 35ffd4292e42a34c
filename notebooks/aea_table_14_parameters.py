# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 14: which parameters are updated
#
# AEA trains only the scale $\gamma$ and shift $\beta$ of the BatchNorm layers, a fraction of a
# percent of the network. Perhaps its terms only help because so little can move.
# **Does the order of the losses survive when the whole feature extractor trains?**
#
# $$
# \theta \leftarrow \theta - \eta \, \nabla_\theta \mathcal{L},
# \qquad \theta = \{\gamma, \beta\} \quad \text{or} \quad \theta = \text{all but the classifier}
# $$ (trained-parameters)
#
# The classifier stays frozen in both. The paper has one learning rate for all its experiments.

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

lab = Lab.of("aea_table_14", globals())

# %% tags=["runs"]
THEIRS, OURS = "AEA's ResNet-20", "Our ResNet-26"
networks = {
    THEIRS: lab.benchmark("cifar10_c_resnet20", "sweep"),
    OURS: lab.benchmark("cifar10_c", "spread"),
}
losses = {"TENT": ("tent", {}), "EM + SFEA": ("aea", {"lcs_weight": 0}), "AEA": ("aea", {})}
frozen, unfrozen = (
    {label: (method, options | {"trainable": part}) for label, (method, options) in losses.items()}
    for part in ("norm", "feature_extractor")
)
runs, gate_runs = {}, {}
for network, cifar in networks.items():
    gate_runs[network, "BN"] = cifar.runs("bn")
    for part, methods in {"BatchNorm": frozen, "Feature extractor": unfrozen}.items():
        for label, (method, options) in methods.items():
            runs[(network, part), label] = cifar.runs(method, **options)
    tuned = lab.tuning(cifar, unfrozen, start=(1e-4, 1e-3)).runs_on(cifar)
    runs |= {((network, "Extractor, tuned"), label): row for label, row in tuned.items()}

# %% [markdown]
# ## The result
#
# Training more parameters at the same rate is a longer step, and [so is adding
# SFEA](aea_step_length). So in the last column each loss has the rate that is best on the three
# corruptions that no table tests. The quoted values are means over all fifteen corruptions:
# compare their differences with ours, and not their level.

# %%
rows = report.blocks(lab.records(runs))
quoted = report.published("aea", 14)["mean"]
everything = quoted.filter(like="_all_params").rename(lambda name: name.removesuffix("_all_params"))
paper = pd.DataFrame({"BatchNorm": quoted, "Feature extractor": everything}).rename(report.title)


def table(network: str) -> report.Table:
    parts = {part: own for (of, part), own in rows.items() if of == network}
    frame = pd.concat(report.errors(own).assign(trained=part) for part, own in parts.items())
    setting = report.caption(parts["Extractor, tuned"], networks[network])
    title = f"Error on {network.replace('Our', 'our')}, by which parameters are trained"
    notes = "Mean online error in %."
    return report.mean_table(frame, "trained", "error", notes, setting, paper, title=title)


table(THEIRS)

# %% tags=["hide-input"]
table(OURS)

# %% tags=["remove-input"]
harm, tuned_harm, tuned_lead = (
    {network: report.margin(rows[network, part], label, "TENT") for network in networks}
    for part, label in [
        ("Feature extractor", "EM + SFEA"),
        ("Extractor, tuned", "EM + SFEA"),
        ("Extractor, tuned", "AEA"),
    ]
)
report.checked(
    lab,
    f"""
    **At the paper's rate SFEA does harm when the whole extractor trains, and most of that harm
    comes from the rate.** On the authors' network, its margin over TENT goes from
    {harm[THEIRS].text()} to {tuned_harm[THEIRS]:points} when both are tuned. On ours it goes from
    {harm[OURS].text()} to {tuned_harm[OURS].text()}. With LCS as well, tuned AEA's margin over
    tuned TENT is {tuned_lead[THEIRS].text()} and {tuned_lead[OURS].text()}.
    """,
    all(margin.sign < 0 for margin in harm.values()),
    all(harm[network].mean / 2 < tuned_harm[network].low for network in networks),
)

# %% [markdown]
# Here is the authors' network by corruption, with the whole extractor training at the paper's rate.

# %% tags=["hide-input"]
report.error_table(rows[THEIRS, "Feature extractor"], benchmark=networks[THEIRS])

# %% [markdown]
# ## The claims
#
# Our steps with the whole feature extractor training match a reference trajectory in the tests.
# We added the tuned rates and the authors' network after ours went against the paper.

# %% tags=["hide-input"]
without_learning = report.blocks(lab.records(gate_runs))


def helps(network: str, term: str, before: str, after: str) -> report.Claim:
    own, errors = rows[network, "Feature extractor"], paper["Feature extractor"]
    return report.Claim(
        6,
        f"{network}: with the whole feature extractor training, adding {term} raises accuracy",
        report.margin(own, after, before),
        pd.Series({"mean": errors[before] - errors[after]}),
        gate=report.Gate.of(own | without_learning[network], "TENT", still="BN"),
        primary=(network, term) == (THEIRS, "SFEA"),
        limit="It has four corruptions.",
        tuned=report.margin(rows[network, "Extractor, tuned"], after, before),
    )


steps = [("SFEA", "TENT", "EM + SFEA"), ("LCS", "EM + SFEA", "AEA")]
report.verdicts(lab.scale, *(helps(network, *step) for network in networks for step in steps))

# %% tags=["remove-input"]
report.remake(lab)
