import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import changed, state_of
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision import datasets, transforms

import tta
from tta import report
from tta.data.streams import class_by_class
from tta.inputs.preprocessing import corrupted
from tta.losses import entropy
from tta.runs.scoring import has_collapsed


def accuracies(*args, **options):
    return tta.compare(*args, **{"seeds": [0], "batch_size": 32} | options).accuracy.tolist()


def test_it_scores_what_the_adapter_answers_weighted_by_image(toy, digits):
    images, labels = 0.4 * digits[0] + 0.3, digits[1]
    before = state_of(toy)
    frame = tta.compare(toy, (images, labels), [("tent", {"lr": 0.1})], [0, 7], batch_size=40)
    adapter = tta.adapt(toy, "tent", lr=0.1)
    order = torch.from_numpy(np.random.default_rng(7).permutation(96))
    right = sum((adapter(images[k]).argmax(1) == labels[k]).sum().item() for k in order.split(40))
    unadapted = 100 * (toy(images).argmax(1) == labels).double().mean().item()
    assert frame.method.tolist() == ["source", "source", "tent, lr=0.1", "tent, lr=0.1"]
    assert frame.seed.tolist() == [0, 7, 0, 7] and set(frame.images) == {96}
    assert frame.accuracy[[0, 1, 3]].tolist() == pytest.approx([unadapted] * 2 + [right / 0.96])
    assert frame.gain[3] == pytest.approx(right / 0.96 - unadapted) != 0
    assert not changed(before, toy)


def test_a_dataset_scores_as_its_tensors_do(toy, digits):
    assert accuracies(toy, TensorDataset(*digits)) == accuracies(toy, digits)


def test_own_losses_stand_beside_the_names(toy, digits):
    methods = ["tent", lambda z: entropy(z), lambda z: 1e4 * z[:, 0] * z[:, 1], "source"]
    frame = tta.compare(toy, digits, methods, [0], 8)
    assert frame.method.tolist() == ["source", "tent", "<lambda>", "<lambda> (3)"]
    assert frame.accuracy[1] == frame.accuracy[2] != frame.accuracy[3]


def test_a_messy_folder_scores_as_a_clean_one(toy, write_folder):
    clean, messy = write_folder(), write_folder(root="my 画像")
    for k, path in enumerate(sorted(messy.glob("*/*.png"))):
        target = path.parent / "deep er" / f"{-k} é.{['BMP', 'tiff', 'Png'][k % 3]}"
        target.parent.mkdir(exist_ok=True)
        Image.open(path).save(target)
        path.rename(path.with_name(f"._{path.name}"))
    shutil.copytree(messy / "1", messy / ".ipynb_checkpoints")
    options = {"corruption": "gaussian_noise", "methods": ["tent", "aea"]}
    assert accuracies(toy, messy, **options) == accuracies(toy, str(clean), **options)


def test_absent_classes_never_shift_the_labels(toy, write_folder, names):
    numbered, named = write_folder(keep=[3, 4, 9]), write_folder(names.__getitem__, [3, 4, 9], "b")
    dataset = datasets.ImageFolder(named, transforms.ToTensor())
    assert accuracies(toy, numbered, methods=[]) == [100]
    for data in (named, dataset, Subset(dataset + dataset, [0, 35]), datasets.ImageFolder(named)):
        assert accuracies(toy, data, methods=[], classes=names) == [100]
        with pytest.raises(ValueError, match=r"3 class folders .* 10 outputs"):
            tta.compare(toy, data)


def test_pandas_labels_are_taken_by_position(toy, digits):
    labels = pd.Series(digits[1].numpy(), index=range(96, 0, -1))
    assert accuracies(toy, (digits[0], labels), methods=[]) == [100]


def test_only_an_empty_folder_keeps_a_classs_place(toy, write_folder):
    folder = write_folder(lambda k: f"class {k}", keep=range(1, 10))
    (folder / "class 0").mkdir()
    assert accuracies(toy, folder, methods=[]) == [100]
    (folder / "class 0" / "boxes.xml").touch()
    with pytest.raises(ValueError, match="9 class folders"):
        tta.compare(toy, folder)


def test_splits_are_not_classes(toy, write_folder):
    with pytest.raises(ValueError, match="look like splits"):
        tta.compare(toy, write_folder(lambda k: f"{['train', 'val'][k % 2]}/{k}"))


def test_a_wrong_order_of_classes_gets_a_warning(toy, write_folder, names, capsys):
    folder = write_folder(names.__getitem__)
    accuracies(toy, folder, methods=[], classes=names)
    assert "misnumbered" not in capsys.readouterr().err
    accuracies(toy, folder, methods=[])
    assert "misnumbered" in capsys.readouterr().err


def test_every_broken_image_is_named(toy, write_folder):
    folder = write_folder()
    (folder / "0" / "0 first.png").write_bytes(b"<html>")
    (folder / "5" / "phone.heic").write_bytes(b"ftypheic")
    with pytest.raises(ValueError, match=r"(?s)2 of 98 images.*0 first.png.*phone.heic"):
        tta.compare(toy, folder)


def test_a_corruption_acts_on_the_pixels_under_the_normalisation():
    pixels = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8)
    mean, std = torch.tensor([0.1, 0.5, 0.9]).view(3, 1, 1), torch.tensor(0.2)

    def normalised(array):
        return (torch.from_numpy(array[0]).permute(2, 0, 1) / 255 - mean) / std

    expected = normalised(tta.corrupt(pixels, "fog", 3, seed=4))
    torch.testing.assert_close(corrupted(normalised(pixels), "fog", 3, 4, mean, std), expected)


def test_a_transforms_own_normalisation_is_found(toy, write_folder):
    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.4, 0.5)])
    options = {"corruption": "contrast", "methods": []}
    by_flags = accuracies(toy, write_folder(), mean=0.4, std=0.5, **options)
    assert accuracies(toy, write_folder(), transform=transform, **options) == by_flags


def test_class_by_class_order(toy, digits):
    labels = digits[1].numpy()
    order = class_by_class(labels, seed=1)
    assert sorted(order) == list(range(96))
    assert np.count_nonzero(np.diff(labels[order])) == 9
    assert not np.array_equal(labels[order], labels[class_by_class(labels, seed=2)])
    seen = []
    toy.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    tta.compare(toy, digits, [], [1], batch_size=96, order="by_class")
    assert torch.equal(seen[-1], digits[0][order])


def test_collapse_is_judged_against_the_labels():
    varied, one = np.arange(80) % 10, np.zeros(80, int)
    assert has_collapsed(np.where(np.arange(80) < 60, varied, varied % 3), varied)
    assert not has_collapsed(varied % 4, varied)
    assert not has_collapsed(one, one)
    assert not has_collapsed(np.sort(varied), np.sort(varied))


def test_collapse_and_divergence_are_flagged(toy, digits):
    def first_class(logits):
        return -logits[:, 0]

    def not_a_number(logits):
        return logits.sum() * torch.nan

    frame = tta.compare(toy, digits, [(first_class, {"lr": 9.0}), not_a_number], [0, 1], 16)
    assert frame.collapsed.tolist() == [False, False, True, True, False, False]
    assert frame.accuracy.isna().tolist() == frame.diverged.tolist() == [False] * 4 + [True] * 2
    table = report.comparison_table(frame)
    assert table.cells.Flag.tolist() == ["–", "collapsed in 2 of 2", "diverged in 2 of 2"]
    assert table.cells.iloc[0, :2].tolist() == ["100.0 ± 0.0", "+0.0"]


def test_a_losss_name_stays_text(toy, digits):
    def loss(logits):
        return entropy(logits)

    loss.__name__ = r"<b>$\frac_&"
    frame = tta.compare(toy, digits, [loss], [0])
    table = report.comparison_table(frame)
    assert r"\textless{}b\textgreater{}\$\textbackslash{}frac\_\&" in table.to_latex()
    assert "<b>" not in table._repr_html_()
    assert report.comparison_figure(frame).png.startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: {"data": (x, y[:5])}, "96 images and 5 labels"),
        (lambda x, y: {"data": (x, y + 1)}, "labels run from 1 to 10"),
        (lambda x, y: {"data": (x, y + 0.5)}, "index of its class"),
        (lambda x, y: {"data": (x.byte(), y)}, "torch.uint8"),
        (lambda x, y: {"data": DataLoader(TensorDataset(x, y))}, "its `.dataset`"),
        (lambda x, y: {"data": "no/such/folder"}, "not a folder"),
        (lambda x, y: {"data": (9 * x, y), "corruption": "fog"}, "Pass the mean= and std="),
        (lambda x, y: {"methods": ["tnet"]}, "Did you mean 'tent'"),
        (lambda x, y: {"corruption": "fog", "severity": 6}, "severity is 6"),
        (lambda x, y: {"classes": {"a": 0}}, "classes is a dict"),
        (lambda x, y: {"seeds": 3}, "seeds is 3"),
        (lambda x, y: {"batch_size": 0}, "batch size is 0"),
        (lambda x, y: {"order": "sorted"}, "shuffled, by_class"),
    ],
)
def test_bad_input_is_named(toy, digits, change, message):
    with pytest.raises(ValueError, match=message):
        tta.compare(toy, **{"data": digits} | change(*digits))
