"""The warning that an adapter gives when it sees signs of harm."""

import warnings

import pytest
import torch
from helpers import clean_digits, digit_reader, replay, state_of

import tta
from tta.adapter.watch import Watch

IMAGES, LABELS = clean_digits()
SEVENS = IMAGES[(LABELS == 7).nonzero()[:, 0].repeat(6)]


def warnings_of(method, batches, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        replay(tta.adapt(digit_reader(), method, **options), batches)
    return [w for w in caught if w.category is tta.AdaptationWarning]


def towards_one_class(logits):
    return -logits[:, 0]


class Mistaken(tta.Method):
    """It keeps the answers varied, and gives a third of them to the wrong image."""

    def __call__(self, images):
        logits = super().__call__(images)
        logits[::3] = logits[::3].roll(1, 1)
        return logits


@pytest.mark.parametrize(
    ("method", "batches", "options", "cause"),
    [
        ("tent", IMAGES.split(4), {}, "batches of only 4"),
        ("bn", [SEVENS] * 9, {}, "a few classes fill its batches"),
        (towards_one_class, [IMAGES] * 9, {"lr": 9.0}, "nearly all its answers are one class"),
        (Mistaken, [IMAGES] * 9, {}, "changes 34% of the answers"),  # 22 of 64
    ],
)
def test_each_sign_warns_once_and_names_steady(method, batches, options, cause):
    (warning,) = warnings_of(method, batches, **options)
    assert cause in str(warning.message) and '"steady"' in str(warning.message)
    assert warning.filename.endswith("helpers.py")  # the caller, and not the library


@pytest.mark.parametrize(
    ("method", "batches"),
    [
        ("tent", [IMAGES] * 4),
        ("tent", [IMAGES / 3] * 4),  # most answers change, and rightly
        ("t3a", IMAGES.split(1)),
        ("source", [SEVENS]),
        ("steady", SEVENS.split(1)),
    ],
)
def test_a_harmless_stream_gets_no_warning(method, batches):
    assert not warnings_of(method, batches)


def test_a_short_last_batch_is_no_sign():
    with warnings.catch_warnings(action="error"):
        adapter = tta.adapt(digit_reader(), "tent")
        assert [len(adapter(batch)) for batch in IMAGES.split(94)] == [94, 2]


@pytest.mark.parametrize("method", ["tent", "rotta", "shot"])
def test_looking_changes_nothing(method):
    watched, plain = (tta.adapt(digit_reader(), method) for _ in range(2))
    plain._on_concern = None
    assert torch.equal(replay(watched, [IMAGES] * 5), replay(plain, [IMAGES] * 5))
    torch.testing.assert_close(state_of(watched.model), state_of(plain.model), atol=0, rtol=0)


def test_looks_grow_rare(monkeypatch):
    looks = []
    monkeypatch.setattr("tta.adapter.watch._moved_far", lambda *_: looks.append(watch.seen))
    adapter = tta.adapt(digit_reader(), "bn")
    adapter._on_concern = None
    logits, watch = adapter(IMAGES[:64]), Watch(adapter._source_state)
    for _ in range(100):
        watch.concern(adapter._method, IMAGES[:64], logits)
    assert looks == [64, 320, 704, 1472, 3008, 5120]


def test_a_watched_run_records_the_warning(lab):
    tiny = lab.benchmark("cifar10_c", "picture").replace(images=64, watched=True)
    runs = {size: tiny.replace(batch_size=size).runs("bn")[:1] for size in (4, 64)}
    found = {size: record.column("warned").max() for size, (record,) in lab.records(runs).items()}
    assert found == {4: 1, 64: 0}
