"""Checkpoints that others trained."""

from dataclasses import replace

import pytest
import torch

import tta
from tta.files import cache_dir, file_hash
from tta.models.published import CHECKPOINTS, install_checkpoint, load_file
from tta.runs import Lab

NAME = "resnet56_cifar100_chenyaofo"


@pytest.fixture
def copy_of_it(tmp_path, monkeypatch):
    """Untrained weights under the published file's key names."""
    state = {}
    for key, tensor in CHECKPOINTS[NAME].build().state_dict().items():
        key = key.replace("downsample.conv", "downsample.0").replace(
            "downsample.bn", "downsample.1"
        )
        state[key.replace("classifier", "fc")] = tensor
    (folder := tmp_path / "clone" / "pth").mkdir(parents=True)
    torch.save(state, path := folder / CHECKPOINTS[NAME].source.file)
    monkeypatch.setitem(
        CHECKPOINTS, NAME, replace(CHECKPOINTS[NAME], sha256=file_hash(path, "sha256"))
    )
    return path, state


def test_it_is_imported_from_a_folder_and_loads_whole(tmp_path, copy_of_it):
    with pytest.raises(ValueError, match=f"tta data {NAME} --data"):
        load_file(NAME, tmp_path / "data")
    install_checkpoint(NAME, tmp_path / "data", tmp_path / "clone")
    model = load_file(NAME, tmp_path / "data").model
    assert model.classifier.bias.equal(copy_of_it[1]["fc.bias"])


def test_another_file_is_refused(tmp_path, copy_of_it):
    path = install_checkpoint(NAME, tmp_path / "data", copy_of_it[0])
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="does not match its checksum"):
        load_file(NAME, tmp_path / "data")
    with pytest.raises(ValueError, match="SHA-256"):
        install_checkpoint(NAME, tmp_path / "other", path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "published"),
    [("resnet26_gn_cifar10_memo", 9.17), ("resnet20_cifar10_aea", 8.35), (NAME, 27.37)],
)
def test_the_clean_error_is_the_known_one(tmp_path, name, published):
    checkpoint = CHECKPOINTS[name]
    needed = f"weights/{checkpoint.source.file}", f"imported/{checkpoint.dataset}"
    if not all((cache_dir() / path).exists() for path in needed):
        pytest.skip(f"needs `tta data {name}` and `tta data {checkpoint.dataset}`")
    lab = Lab(results=tmp_path, precision="float32", corruptions=["clean"], seeds=[0])
    runs = lab.benchmark(f"{checkpoint.dataset}_c").replace(model=name).runs("source")
    (record,) = lab.records({"": runs})[""]
    print(name, record.error)
    assert record.error == pytest.approx(published, abs=0.015)


def test_ttt_says_that_a_checkpoint_has_no_rotation_head():
    with pytest.raises(ValueError, match="ttt needs a rotation head"):
        tta.adapt(CHECKPOINTS["resnet56_cifar100_chenyaofo"].build(), "ttt")
