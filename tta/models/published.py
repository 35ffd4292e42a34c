"""Other people's checkpoints, each with the preprocessing that it was trained with."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from torch import nn

from tta.data.clean import how_to_install
from tta.data.datasets import DATASETS
from tta.data.downloads import download, require_room
from tta.data.locate import folder_with
from tta.errors import InputError
from tta.files import atomic_write, file_hash, weight_hash
from tta.models.architectures.backbones import from_timm
from tta.models.architectures.deeplab import DeepLabV2
from tta.models.architectures.preactivation import PreActivationResNet
from tta.models.architectures.resnet import CifarResNet
from tta.models.architectures.resnext import ResNeXt29
from tta.models.checkpoints import SourceModel
from tta.models.recipes import Pretrained, WeightFile
from tta.models.weight_files import State, load_weights, read_weights, without_wrappers

_GITHUB = "https://raw.githubusercontent.com"
_AEA = f"{_GITHUB}/wonjeongchoi/AEA/82550c5063e8732b6beff45c16217b58ade72a11/pretrain/ckpt"
_STATISTICS = ("mu", "sigma")  # RobustBench may store them in the model; we normalise outside it


@dataclass(frozen=True)
class Checkpoint:
    """All that is known of one file. Only `source` enters a run's key."""

    source: WeightFile
    dataset: str  # whose classes it has
    build: Callable[[], nn.Module]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    sha256: str = ""  # without one, the user fetches the file by hand
    renamed: Mapping[str, str] = field(default_factory=dict)  # parts of its keys, and ours


CHECKPOINTS = {
    "resnext29_cifar100": Checkpoint(
        WeightFile(
            "Hendrycks2020AugMix_ResNeXt.pt",
            "ResNeXt-29",
            "https://drive.google.com/uc?id=1ocnHbvDdOBLvgNr6K7vEYL08hUdkD1Rv",
        ),
        "cifar100",
        ResNeXt29,
        ResNeXt29.mean,
        ResNeXt29.std,
    ),
    "deeplab_gta5": Checkpoint(
        WeightFile(
            "dr2_model.pth",
            "DeepLab-v2",
            "https://download.europe.naverlabs.com/oasis/dr2_model.pth",
        ),
        "cityscapes",
        DeepLabV2,
        DeepLabV2.mean,
        DeepLabV2.std,
    ),
    "resnet26_gn_cifar10_memo": Checkpoint(  # by MEMO's authors, under the MIT licence
        WeightFile(
            "memo_cifar10_rn26_gn.pth",
            "MEMO's ResNet-26 (GroupNorm)",
            f"{_GITHUB}/zhangmarvin/memo/228b2908d271c954ef8bf19cf143ede3b2fa8e3e"
            "/cifar-10-exps/results/cifar10_rn26_gn/ckpt.pth",
            norm="group",
        ),
        "cifar10",
        partial(PreActivationResNet, classes=10),
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
        sha256="272f183ab9ba6624480da6e7779ccc0ccda647b06b3c3134a1f670b142f36403",
    ),
    "resnet20_cifar10_aea": Checkpoint(  # by AEA's authors, under the MIT licence
        WeightFile(
            "resnet20_bn_ssh_cifar10.pth",
            "AEA's ResNet-20",
            f"{_AEA}/resnet20_bn_ssh_cifar10.pth",
        ),
        "cifar10",
        partial(CifarResNet, classes=10, blocks=3),
        DATASETS["cifar10"].mean,
        DATASETS["cifar10"].std,
        sha256="5ebdd5fcb7f44f39bc3e6b765834cb30e4eea244bfa8414de013a0fc251af994",
    ),
    "resnet26_cifar10_aea": Checkpoint(  # the one that their README runs
        WeightFile(
            "resnet26_bn_ssh_cifar10.pth",
            "ResNet-26",
            f"{_AEA}/resnet26_bn_ssh_cifar10.pth",
        ),
        "cifar10",
        partial(CifarResNet, classes=10, blocks=4),
        DATASETS["cifar10"].mean,
        DATASETS["cifar10"].std,
    ),
    "resnet56_cifar100_chenyaofo": Checkpoint(  # under the three-clause BSD licence
        WeightFile(
            "cifar100_resnet56-f2eff4c8.pt",
            "chenyaofo's ResNet-56",
            "https://github.com/chenyaofo/pytorch-cifar-models/releases/download/resnet"
            "/cifar100_resnet56-f2eff4c8.pt",
        ),
        "cifar100",
        partial(CifarResNet, classes=100, blocks=9, rotation_head=False, bias=True),
        mean=(0.507, 0.4865, 0.4409),
        std=(0.2673, 0.2564, 0.2761),
        sha256="f2eff4c8461ca1e0d39af83a65f7243bf7d29ec421efee3064bcee93a3caaa73",
        renamed={
            "downsample.0.": "downsample.conv.",
            "downsample.1.": "downsample.bn.",
            "fc.": "classifier.",
        },
    ),
}
DOWNLOADABLE = tuple(name for name, checkpoint in CHECKPOINTS.items() if checkpoint.sha256)
_INSTEAD_OF_TRAINING = {"resnet26_cifar10_full": "resnet26_cifar10_aea"}


def published_if_here(model: str, data: Path) -> str:
    """The authors' own checkpoint, if `data` has it, for a model that repeats their training."""
    theirs = _INSTEAD_OF_TRAINING.get(model)
    return theirs if theirs and folder_with(data, CHECKPOINTS[theirs].source.file) else model


def install_checkpoint(name: str, data: Path, source: Path | None = None) -> Path:
    """Import the file `source`, or a folder that has it, or else download it; and verify it."""
    checkpoint = CHECKPOINTS[name]
    url, target = checkpoint.source.url, data / "weights" / checkpoint.source.file
    if source is None:
        require_room([url], data / "downloads")
        source = download(url, checkpoint.sha256, data / "downloads", "sha256")
    names = {target.name, url.rsplit("/", 1)[-1]}
    candidates = [source] if source.is_file() else [f for n in names for f in source.rglob(n)]
    for path in candidates:
        if file_hash(path, "sha256") == checkpoint.sha256:
            with atomic_write(target) as file:
                file.write(path.read_bytes())
            return target
    raise InputError(
        f"{source} does not hold {name}: no file there has the SHA-256 checksum "
        f"{checkpoint.sha256}. Give --from a whole copy of {url}."
    )


def load_pretrained(published: Pretrained) -> SourceModel:
    import timm

    model = from_timm(published.timm_name, pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    if published.statistics_of:
        config = asdict(DATASETS[published.statistics_of])
    return SourceModel(model, config["mean"], config["std"], weight_hash(model.state_dict()))


def load_file(name: str, data: Path) -> SourceModel:
    checkpoint = CHECKPOINTS[name]
    published, folder = checkpoint.source, folder_with(data, checkpoint.source.file)
    if not folder:
        remedy = _how_to_get(name, data)
        raise InputError(f"The weights of {published.architecture} are not in {data}. {remedy}")
    path, model, state = folder / published.file, checkpoint.build(), {}
    if checkpoint.sha256 and file_hash(path, "sha256") != checkpoint.sha256:
        raise InputError(f"{path} does not match its checksum. {_how_to_get(name, data)}")
    for key, tensor in without_wrappers(read_weights(path, quiet=True)).items():
        for theirs, ours in checkpoint.renamed.items():
            key = key.replace(theirs, ours)
        if key not in _STATISTICS:
            state[key] = tensor
    if hasattr(model, "rotation_head"):
        state |= _rotation_head(model, path)
    load_weights(model, state, str(path))
    named = model.state_dict()
    if checkpoint.sha256:  # it vouches for the rotation head, so the hash is of what answers
        named = {key: x for key, x in named.items() if not key.startswith("rotation_head.")}
    return SourceModel(model.eval(), checkpoint.mean, checkpoint.std, weight_hash(named))


def _rotation_head(model: nn.Module, path: Path) -> State:
    """TTAB stores it apart. It is linear in the features, or has a last stage of its own."""
    stored = without_wrappers(read_weights(path, "head"))
    head = {f"rotation_head.{key}": tensor for key, tensor in stored.items()}
    if "weight" in stored:
        model.rotation_head = nn.Linear(64, 4)
    elif "3.weight" in stored:  # we have no layer that flattens
        head["rotation_head.2.weight"] = head.pop("rotation_head.3.weight")
    else:  # of another kind, which the model does without
        del model.rotation_head
        return {}
    return head


def _how_to_get(name: str, data: Path) -> str:
    published = CHECKPOINTS[name].source
    if name not in DOWNLOADABLE:
        return (
            f"Download {published.url}, under its owners' terms, and save it as "
            f"{data / 'weights' / published.file}."
        )
    return how_to_install(name, data)
