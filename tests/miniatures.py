"""Each dataset in its publishers' layout, with a handful of images. Class k has the grey 40 k."""

import pickle
from dataclasses import replace

import numpy as np
from PIL import Image

from tta.data.corruptions import CORRUPTIONS
from tta.data.datasets import DATASETS
from tta.data.families import driving, imagenet
from tta.data.images import LabelledImages

WNIDS = ["n00000001", "n00000002", "n00000003"]
PACS_CLASSES = ["dog", "elephant", "giraffe", "guitar", "horse", "house", "person"]


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "JPEG" if path.suffix.lower() != ".png" else "PNG")


def grey(label, height, width=None):
    return np.full((height, width or height, 3), 40 * label, np.uint8)


def shrink(monkeypatch, name, **facts):
    monkeypatch.setitem(DATASETS, name, replace(DATASETS[name], **facts))


def change_layout(monkeypatch, name, **facts):
    shrink(monkeypatch, name, layout=replace(DATASETS[name].layout, **facts))


def cifar100(root, monkeypatch):
    (folder := root / "cifar-100-python").mkdir(parents=True)
    images = np.random.default_rng(1).integers(0, 256, (4, 3, 32, 32), np.uint8)
    for name in ("train", "test", "meta"):
        batch = {"data": images.reshape(4, -1), "fine_labels": [0, 1, 2, 3]}
        (folder / name).write_bytes(pickle.dumps(batch, protocol=2))
    checksum = LabelledImages(images.transpose(0, 2, 3, 1), np.arange(4)).in_content_order()
    checksums = dict.fromkeys(("train", "test"), checksum.checksum())
    change_layout(monkeypatch, "cifar100", checksums=checksums)


def cifar_c(root, monkeypatch, dataset="cifar100", classes=4):
    """Every pixel of severity s is s."""
    shrink(monkeypatch, dataset, classes=classes, test_images=4)
    (folder := root / f"CIFAR-{dataset[5:]}-C").mkdir(parents=True)
    severities = np.arange(1, 6, dtype=np.uint8).repeat(4 * 32 * 32 * 3).reshape(20, 32, 32, 3)
    for corruption in CORRUPTIONS:
        np.save(folder / corruption, severities)
    np.save(folder / "labels", np.arange(20, dtype=np.uint8) % classes)
    return folder


def corrupted_tree(folder, side):
    for corruption in CORRUPTIONS:
        for label, wnid in enumerate(WNIDS):
            save(folder / corruption / "5" / wnid / "image.JPEG", grey(label, side))
    return folder


def imagenet_c(root, monkeypatch):
    shrink(monkeypatch, "imagenet", classes=3, test_images=3)
    return corrupted_tree(root / "ImageNet-C", 224)


def tinyimagenet_c(root, monkeypatch):
    shrink(monkeypatch, "tinyimagenet", classes=3, test_images=3)
    return corrupted_tree(root / "Tiny-ImageNet-C", 64)


def imagenet_5579(root, monkeypatch):
    """Images 1 to 3, of classes 2, 1 and 0. A second clone has image 1 too, in the wrong grey."""
    shrink(monkeypatch, "imagenet_5579", classes=3, test_images=3)
    copies = {
        "AI_HW3/imagespart/ILSVRC2012_val_1.JPEG": grey(2, 256, 400),
        "TGR/clean_resized_images/ILSVRC2012_val_1.png": grey(0, 224),
        "TGR/clean_resized_images/ILSVRC2012_val_2.png": grey(1, 224),
        "tf_to_pytorch_model/data/val_rs/ILSVRC2012_val_3.JPEG": grey(0, 299),
    }
    for name, pixels in copies.items():
        save(root / name, pixels)
    (labels := root / "AI_HW3" / "val").mkdir()
    (labels.parent / "synset_words.txt").write_text("".join(f"{w} a thing\n" for w in WNIDS))
    for number in (1, 2, 3):
        text = f"<annotation><object><name>{WNIDS[3 - number]}</name></object></annotation>"
        (labels / f"ILSVRC2012_val_{number}.xml").write_text(text)
    return root


def tinyimagenet(root, monkeypatch):
    shrink(monkeypatch, "tinyimagenet", classes=3, test_images=3)
    monkeypatch.setattr(imagenet, "TINYIMAGENET_PER_CLASS", 1)
    folder, lines = root / "tiny-imagenet-200", []
    for label, wnid in enumerate(WNIDS):
        save(folder / "train" / wnid / "images" / f"{wnid}_0.JPEG", grey(label, 64)[..., 0])
        save(folder / "val" / "images" / f"val_{2 - label}.JPEG", grey(label, 64))
        lines.append(f"val_{2 - label}.JPEG\t{wnid}\t0\t0\t63\t63\n")
    (folder / "val" / "val_annotations.txt").write_text("".join(lines))
    (folder / "wnids.txt").write_text("\n".join(reversed(WNIDS)))
    return folder


def pacs(root, monkeypatch):
    sizes = {"photo": 14, "art_painting": 7, "cartoon": 7, "sketch": 14}
    shrink(monkeypatch, "pacs", domains=sizes, side=32)
    for style, count in sizes.items():
        for k in range(count):
            name = f"{k}.png" if style == "sketch" else f"{k}.jpg"
            save(root / "kfold" / style / PACS_CLASSES[k % 7] / name, grey(k % 7, 35))
    return root / "kfold"


def camvid(root, monkeypatch):
    """Frame k is grey k, and has the label k above and the void class 11 below."""
    shrink(monkeypatch, "camvid", test_images=1, domains={"dusk": 2})
    monkeypatch.setattr(driving, "CAMVID_DAYLIGHT_TRAINING", 1)
    frames = ["train/0001TP_006690", "test/0001TP_008550", "train/0016E5_1", "test/Seq05VD_1"]
    for k, frame in enumerate(frames):
        save(root / "CamVid" / f"{frame}.png", grey(k, 36, 48))
        mask = np.repeat(np.uint8([k, 11]), 18 * 48).reshape(36, 48)
        save(root / "CamVid" / f"{frame.replace('/', 'annot/')}.png", mask)
    return root / "CamVid"


def cityscapes(root, monkeypatch):
    """Each zip file in a folder of its own. The four bands are raw ids 7, 26, 33 and 9."""
    cities = dict.fromkeys(DATASETS["cityscapes"].domains, 1) | {"dusseldorf": 2}
    shrink(monkeypatch, "cityscapes", domains=cities, side=16)
    mask = np.repeat(np.uint8([7, 26, 33, 9]), 8 * 64).reshape(32, 64)
    for city, count in cities.items():
        for k in range(count):
            for kind, end, pixels in (
                ("leftImg8bit", "", grey(k, 32, 64)),
                ("gtFine", "_labelIds", mask),
            ):
                folder = root / "Cityscapes" / f"{kind}_trainvaltest" / kind / "train" / city
                save(folder / f"{city}_00000{k}_000019_{kind}{end}.png", pixels)
    return root / "Cityscapes"
