# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Twenty methods
#
# Nearly every method is TENT with an answer to one of its troubles.
#
# - **Its signal is weak.** Change the loss: SHOT {cite}`liang2020shot`, Conjugate PL
#   {cite}`goyal2022conjugate`, COME {cite}`zhang2025come`, TEA {cite}`yuan2024tea`, AEA
#   {cite}`choi2025aea`, ReTTA {cite}`park2025retta`.
# - **It learns from its mistakes.** Choose the samples: EATA {cite}`niu2022eata`, SAR
#   {cite}`niu2023sar`, DeYO {cite}`lee2024deyo`.
# - **It drifts.** Hold it near the source: CoTTA {cite}`wang2022cotta`, ROID
#   {cite}`marsden2024roid`, CMF {cite}`lee2024cmf`.
# - **It needs a mixed batch.** Keep a memory, as NOTE {cite}`gong2022note` and RoTTA
#   {cite}`yuan2023rotta` do, or make a batch from one image, as TTT {cite}`sun2020ttt` and MEMO
#   {cite}`zhang2022memo` do.
# - **It needs gradients.** BN {cite}`schneider2020bn` and T3A {cite}`iwasawa2021t3a` take none.
#
# The table is read from the library's classes and from [its benchmark](speed). The options are in
# [the guide](../guide/methods).

# %% tags=["hide-input"]
import inspect

import pandas as pd

from tta import report
from tta.files import COMMITTED
from tta.methods.base import Need
from tta.methods.options import Setting
from tta.methods.registry import METHODS, choose
from tta.report.speed import speed_tables

TRAINS = {
    None: "nothing",
    "norm": "norm layers",
    "norm_low": "lower norm layers",
    "batch_norm": "BatchNorm layers",
    "feature_extractor": "all but the classifier",
    "all": "everything",
}
NEEDS = {
    Need.BATCH_NORM: "BatchNorm",
    Need.CLASSIFIER: "a linear classifier",
    Need.ROTATION_HEAD: "a rotation head",
    Need.WHOLE_IMAGE: "one label per image",
}
cifar = Setting(classes=10, batch_size=64, transformer=False, batch_norm=True, clean_images=False)
costs = speed_tables(COMMITTED / "benchmark.json")["methods"]

lines = {}
for name, method in METHODS.items():
    options = choose(name, "standard", {}).resolve(cifar)
    needs = method.needs(options)
    trains = TRAINS[getattr(options, "trainable", None)]
    lines[method.title] = {
        "Idea": inspect.getdoc(method).split("\n\n")[0].split(". ")[0].rstrip("."),
        "Updates": "trunk and rotation head" if Need.ROTATION_HEAD in needs else trains,
        "Needs": ", ".join(text for need, text in NEEDS.items() if need in needs) or "–",
        "Time": costs.cells.loc[method.title, "time against TENT"],
        "Memory": costs.cells.loc[method.title, "memory against TENT"],
    }
notes = f"Time and memory are relative to TENT's. {costs.caption}"
report.Table(pd.DataFrame(lines).T, notes, prose=True)
