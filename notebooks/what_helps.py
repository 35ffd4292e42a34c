# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What helps?
#
# Both papers add two terms to a loss at once, and keep its learning rate. Here we add one term at
# a time, and give every row its own best rate. **Does an energy term add anything to a tuned
# method, and if not, what does?**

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
# %% tags=["hide-cell"]
from tta.runs import Lab

lab = Lab.of("what_helps", globals())

# %%
contenders = {
    "TENT": ("tent", {}),
    "TENT + SFEA": ("aea", {"lcs_weight": 0}),
    "TENT + LCS": ("aea", {"sfea_weight": 0}),
    "AEA": ("aea", {}),
    "TENT, normalised": ("adadem", {"class_means": False}),
    "DeYO": ("deyo", {}),
    "DeYO + SFEA": ("deyo", {"add": {"sfea": 1}}),
    "DeYO + LCS": ("deyo", {"add": {"lcs": 25}}),
    "DeYO + TCC": ("deyo", {"add": {"tcc": 1}}),
    "ROID": ("roid", {}),
    "ROID + SFEA": ("roid", {"add": {"sfea": 1}}),
    "ROID + LCS": ("roid", {"add": {"lcs": 25}}),
    "AdaDEM": ("adadem", {}),
    "NCTTA": ("nctta", {}),
    "ZeroSiam": ("zerosiam", {}),
}
# For each checkpoint: its benchmark, and the ends of the first grid of rates.
CHECKPOINTS = {
    "ResNet-20, CIFAR-10": ("cifar10_c_resnet20", (3e-4, 3e-3)),
    "ResNet-26, CIFAR-10": ("cifar10_c", (3e-4, 3e-3)),
    "ResNet-26, CIFAR-100": ("cifar100_c", (3e-4, 3e-3)),
    "ResNet-56, CIFAR-100": ("cifar100_c_resnet56", (1e-4, 1e-3)),
    "GroupNorm, CIFAR-10": ("cifar10_c_group_norm", (3e-5, 3e-4)),
}

# %% [markdown]
# ## The comparisons
#
# - A term *helps* a base on a checkpoint if the 95 % interval of its margin lies above zero, and
#   *harms* it if that lies below.
# - The best at TENT's cost is the best of the rows with one forward and one backward pass. We rank
#   rows by their mean lead over TENT, with every checkpoint counting alike.
# - A combination is *ours* only if it clearly beats AEA, ROID and ReTTA on every checkpoint. ReTTA
#   costs six times TENT, so it runs, tuned alike, only if a row has beaten the other two.

# %%
ADDED = [
    ("TENT + SFEA", "TENT"),
    ("TENT + LCS", "TENT"),
    ("AEA", "TENT"),
    ("AEA", "TENT + LCS"),
    ("TENT, normalised", "TENT"),
    ("DeYO + SFEA", "DeYO"),
    ("DeYO + LCS", "DeYO"),
    ("DeYO + TCC", "DeYO"),
    ("ROID + SFEA", "ROID"),
    ("ROID + LCS", "ROID"),
]
