"""The `paper` path, through miniatures of the official files and untrained networks."""

from dataclasses import replace

import miniatures
import numpy as np
import pytest
import timm
import torch
from torch import nn

from tta import report
from tta.launch.notebooks import find_notebooks
from tta.models.architectures.deeplab import DeepLabV2
from tta.models.architectures.resnet import CifarResNet
from tta.models.architectures.resnext import ResNeXt29
from tta.models.catalogue import MODELS
from tta.runs import Lab
from tta.runs.probes import PROBES


@pytest.fixture
def paper(tmp_path, monkeypatch):
    """Every network from timm is a toy, and every training has one epoch at a small size."""
    create = timm.create_model

    def toy(name, pretrained, **options):
        return create("test_resnet", **options)

    monkeypatch.setattr(timm, "create_model", toy)
    for name, source in MODELS.items():
        if hasattr(source, "epochs"):
            monkeypatch.setitem(MODELS, name, replace(source, epochs=1, side=None, shards=1))
    return Lab(scale="paper", data=tmp_path, results=tmp_path / "out", device="cpu", jobs=1)


def both(lab, benchmark, **changes):
    small = lab.benchmark(benchmark).replace(seeds=[0], **changes)
    return lab.records({"Source": small.runs("source"), "AEA": small.runs("aea")})


def test_every_notebook_is_planned_with_nothing_present(tmp_path):
    parameters = {"scale": "paper", "data": str(tmp_path), "results": str(tmp_path)}
    plans = {n.name: n.runs(parameters) for n in find_notebooks()}
    assert all(runs for name, runs in plans.items() if "_table_" in name)
    shifts = {run.shift for runs in plans.values() for run in runs}
    assert {shift.origin for shift in shifts} == {"released"}
    assert len(plans["aea_table_04_pacs"]) == 12 * 6 * 3 and not any(tmp_path.iterdir())


def test_all_that_is_missing_is_named_before_any_work(paper, monkeypatch):
    monkeypatch.setattr("tta.runs.workspace.COMMITTED", paper.data)  # so that it must train
    miniatures.cifar100(paper.data, monkeypatch)
    miniatures.cifar_c(paper.data, monkeypatch)
    runs = {"whole": paper.benchmark("cifar100_c").replace(images=4).runs("bn")}
    runs |= {name: paper.benchmark(name).runs("bn") for name in ("cifar10_c", "segmentation")}
    with pytest.raises(ValueError, match="Nothing has run, for 4 reasons") as refusal:
        paper.records(runs)
    for remedy in ("data cifar10_c", "data cifar10 ", "cityscapes-dataset.com", "dr2_model.pth"):
        assert remedy in str(refusal.value)
    assert not paper.results.exists()


def test_cifar_trains_by_the_full_recipe(paper, monkeypatch):
    miniatures.cifar100(paper.data, monkeypatch)
    miniatures.cifar_c(paper.data, monkeypatch)
    caption = report.caption(both(paper, "cifar100_c", images=4, corruptions=["fog"]))
    assert "CIFAR-100 under the released fog" in caption and "with a rotation head" in caption


@pytest.mark.parametrize("kind", ["own stage", "linear", "another"])
def test_aeas_own_checkpoint_takes_the_place_of_a_training(paper, monkeypatch, kind):
    miniatures.cifar_c(paper.data, monkeypatch, "cifar10", classes=10)
    assert paper.benchmark("cifar10_c").model == "resnet26_cifar10_full"
    main, turns = CifarResNet(10, rotation_head=False), nn.Linear(64, 4, bias=kind == "linear")
    heads = {
        "own stage": nn.Sequential(main.layer3, nn.AvgPool2d(8), nn.Flatten(), turns),
        "linear": turns,
        "another": nn.Sequential(turns),
    }
    file = {"model": main.state_dict(), "head": heads[kind].state_dict()}
    torch.save(file, paper.data / "resnet26_bn_ssh_cifar10.pth")

    records = both(paper, "cifar10_c", images=4, corruptions=["fog"])
    assert "ResNet-26 (resnet26_bn_ssh_cifar10.pth)" in report.caption(records)
    model = paper.workspace.load_model(records["AEA"][0].run.model).model
    assert model.classifier.weight.equal(main.classifier.weight)
    assert hasattr(model, "rotation_logits") == (kind != "another")
    if kind != "another":
        images = torch.randn(2, 3, 32, 32)
        features = main.eval().features(images)
        torch.testing.assert_close(model.rotation_logits(images), turns(features))


def test_the_continual_stream_reads_robustbenchs_file(paper, monkeypatch):
    miniatures.cifar_c(paper.data, monkeypatch)
    state = {f"module.{key}": value for key, value in ResNeXt29().state_dict().items()}
    assert "module.stage_3.2.conv_expand.weight" in state
    assert sum(p.numel() for p in ResNeXt29().parameters()) == 6_900_132  # 6.9 M, as published
    state["mu"] = torch.full((1, 3, 1, 1), 0.5)
    torch.save({"state_dict": state}, paper.data / "Hendrycks2020AugMix_ResNeXt.pt")
    records = both(paper, "continual_cifar100_c", images=2, corruptions=["fog", "snow"])
    assert records["AEA"][0].batches["samples"] == [2, 2]
    assert "ResNeXt-29 (Hendrycks2020AugMix_ResNeXt.pt)" in report.caption(records)


def test_tinyimagenet_is_fine_tuned_first(paper, monkeypatch):
    miniatures.tinyimagenet(paper.data, monkeypatch)
    miniatures.tinyimagenet_c(paper.data, monkeypatch)
    records = both(paper, "tinyimagenet_c", images=3, corruptions=["fog"])
    caption = report.caption(records, "tinyimagenet_c")
    assert "fine-tuned here from resnet50.tv_in1k" in caption and "unpublished recipe" in caption


@pytest.mark.parametrize(("name", "resized"), [("imagenet_c", False), ("imagenet_c_in_ttab", True)])
def test_imagenet_c_is_resized_only_in_ttab(paper, monkeypatch, name, resized):
    folder = miniatures.imagenet_c(paper.data, monkeypatch)
    board = (np.indices((224, 224, 3))[:2].sum(0) % 2 * 255).astype(np.uint8)
    (first := folder / "fog" / "5" / "n00000001" / "image.JPEG").unlink()
    miniatures.save(first.with_suffix(".png"), board)
    records = both(paper, name, images=3, corruptions=["fog"])
    (fed,) = records["AEA"][0].run.shift.load(paper.data).read([0])
    assert fed.shape == board.shape and np.array_equal(fed, board) != resized
    assert ("enlarged to 256 px" in report.caption(records)) == resized


def test_pacs_compares_whole_domains_of_different_sizes(paper, monkeypatch):
    miniatures.pacs(paper.data, monkeypatch)
    records = both(paper, "pacs_from_photo")
    assert [record.run.images for record in records["AEA"]] == [7, 7, 14]
    assert list(report.error_table(records).cells) == ["Mean", "Art painting", "Cartoon", "Sketch"]
    assert len(report.margin(records, "AEA", "Source").corruptions) == 3
    caption = report.caption(records, "pacs_from_photo")
    assert "severity" not in caption and "images per stream" not in caption
    with pytest.raises(ValueError, match=r"Unknown corruption 'fog'.*sketch"):
        paper.benchmark("pacs_from_photo").replace(corruptions=["fog"])
    shorter = both(paper, "pacs_from_photo", images=10)
    with pytest.raises(ValueError, match="not scored on the same images"):
        report.amount(records["AEA"]) - report.amount(shorter["AEA"])


def test_cityscapes_meets_deeplab(paper, monkeypatch):
    miniatures.cityscapes(paper.data, monkeypatch)
    (paper.data / "weights").mkdir()
    state = DeepLabV2().state_dict()
    assert state["layer5.conv2d_list.3.weight"].shape == (19, 2048, 3, 3)
    torch.save(state, paper.data / "weights" / "dr2_model.pth")
    (record,) = both(paper, "segmentation", corruptions=["dusseldorf"])["AEA"]
    assert len(record.column("miou")) == 2 and record.picture("prediction").shape == (16, 32)


def test_the_clean_side_of_a_probe_has_the_released_order(paper, monkeypatch):
    miniatures.cifar100(paper.data, monkeypatch)
    miniatures.cifar_c(paper.data, monkeypatch)
    fog = paper.benchmark("cifar100_c").replace(images=4, corruptions=["fog"], seeds=[0])
    (record,) = paper.records({"BN": fog.probing("energies", [0]).runs("bn")})["BN"]
    in_content_order = replace(record.run.shift, origin="regenerated").clean(paper.data).labels
    assert record.probed["label"] == 2 * [0, 1, 2, 3] != 2 * in_content_order.tolist()


def test_a_probe_does_not_meet_a_folder_class_by_class(paper, monkeypatch):
    miniatures.imagenet_c(paper.data, monkeypatch)
    monkeypatch.setitem(
        PROBES, "accuracy", lambda sides: {"label": sides.corrupted.labels.tolist()}
    )
    fog = paper.benchmark("imagenet_c").replace(images=3, corruptions=["fog"], seeds=[0])
    (record,) = paper.records({"BN": fog.probing("accuracy", [0]).runs("bn")})["BN"]
    assert record.probed["label"] != [0, 1, 2] == sorted(record.probed["label"])


def test_a_model_is_not_tested_on_the_style_that_it_learned(paper):
    with pytest.raises(ValueError, match="was trained on sketch"):
        paper.benchmark("pacs_from_sketch").replace(corruptions=["sketch"]).runs("bn")


def test_the_default_precision_is_the_papers(paper):
    assert paper.workspace.precision == "float32" and Lab().workspace.precision == "auto"
