# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The methods
#
# Nearly every method is TENT with an answer to one of its troubles.
#
# - **Its signal is weak.** Change the loss: SHOT {cite}`liang2020shot`, Conjugate PL
#   {cite}`goyal2022conjugate`, COME {cite}`zhang2025come`, TEA {cite}`yuan2024tea`, AEA
#   {cite}`choi2025aea`, ReTTA {cite}`park2025retta`, AdaDEM {cite}`ma2025adadem`, NCTTA
#   {cite}`chen2026nctta`, ZeroSiam {cite}`chen2026zerosiam`.
# - **It learns from its mistakes.** Choose the samples: EATA {cite}`niu2022eata`, SAR
#   {cite}`niu2023sar`, DeYO {cite}`lee2024deyo`.
# - **It drifts.** Hold it near the source: CoTTA {cite}`wang2022cotta`, ROID
#   {cite}`marsden2024roid`, CMF {cite}`lee2024cmf`.
# - **It needs a mixed batch.** Keep a memory, as NOTE {cite}`gong2022note` and RoTTA
#   {cite}`yuan2023rotta` do, or make a batch from one image, as TTT {cite}`sun2020ttt` and MEMO
#   {cite}`zhang2022memo` do.
# - **It needs gradients.** BN {cite}`schneider2020bn` and T3A {cite}`iwasawa2021t3a` take none.
#
# The last row, `steady`, is [our own mix of these parts](when_it_hurts).
#
# The table is read from the library's classes and from [its benchmark](speed). The options are in
# [the guide](../guide/methods).

# %% tags=["hide-input"]
import inspect

import pandas as pd

import tta
from tta import report
from tta.runs import Lab

TRAINS = {
    None: "nothing",
    "norm": "norm layers",
    "norm_low": "lower norm layers",
    "batch_norm": "BatchNorm layers",
    "feature_extractor": "all but the classifier",
    "all": "everything",
}
NEEDS = {
    "BATCH_NORM": "BatchNorm",
    "CLASSIFIER": "a linear classifier",
    "ROTATION_HEAD": "a rotation head",
    "WHOLE_IMAGE": "one answer per image",
}
cifar, costs = Lab().benchmark("cifar10_c"), report.speed_tables()["methods"]

lines = {}
for name in tta.list_methods():
    method, options = tta.get_method(name), cifar.runs(name, protocol="standard")[0].method.options
    needs = {
        need.name for need in method.needs(method.Options.model_validate(options, strict=False))
    }
    trains = TRAINS[options.get("trainable")]
    cost = costs.cells.reindex([method.title], fill_value="not measured").iloc[0]
    lines[method.title] = {
        "Idea": inspect.getdoc(method).split("\n\n")[0].split(". ")[0].rstrip("."),
        "Updates": "trunk and rotation head" if "ROTATION_HEAD" in needs else trains,
        "Needs": ", ".join(text for need, text in NEEDS.items() if need in needs) or "–",
        "Time": cost["time against TENT"],
        "Memory": cost["memory against TENT"],
    }
notes = f"Time and memory are relative to TENT's. {costs.caption}"
report.Table(pd.DataFrame(lines).T, notes, prose=True, title="What each method needs and costs")
