"""Who answers in `steady`, and the signs by which it decides."""

import io
import math

import numpy as np
import pytest
import torch
from helpers import clean_digits, digit_reader, replay, trained_on
from torch import nn

import tta
from tta.data.images import to_input
from tta.layers import norms
from tta.methods import symptoms
from tta.methods.steady import CAUTIOUS, LEARNER, SOURCE
from tta.substitution import substituting

IMAGES, LABELS = clean_digits()
FADED = IMAGES / 3  # a shift that the first layer's statistics undo
SEVENS = (LABELS == 7).nonzero()[:, 0].repeat(6)


def sure_of(*classes, among=4):
    return 50 * torch.eye(among)[list(classes)]


def test_the_signs_by_hand():
    logits = sure_of(0, 0, 0, 1)  # three of the six pairs agree
    assert symptoms.agreement(logits) == pytest.approx(0.5)
    assert symptoms.lopsidedness(0.5, 4) == pytest.approx(0.25 * math.sqrt(10) / 0.2)
    assert symptoms.lopsidedness(1, 100) == pytest.approx(0.99 / 0.02)
    one_class = sure_of(0, 0, 0, 0)
    assert symptoms.lead(logits, one_class) == pytest.approx(0.12 * math.log(2))
    assert symptoms.lead(sure_of(0, 1), one_class[:2]) == pytest.approx(
        0.12 * math.log(4)
    )  # finite
    assert symptoms.lead(0 * logits, one_class) == pytest.approx(-0.75)  # and nothing for variety
    looks = symptoms.looks(torch.tensor([[1.0, 5, 1, 5]]))
    assert looks[0].tolist() == pytest.approx([3, math.log(2), math.log(4)], abs=1e-5)


def test_a_change_of_look_is_seen_in_eight_images_and_none_in_a_reshuffle():
    clean, faded = symptoms.looks(IMAGES), symptoms.looks(FADED)
    assert symptoms.has_changed(faded, torch.cat([faded[:30], clean[:8]]))
    assert not any(symptoms.has_changed(clean[:48], clean[48:k]) for k in range(49, 97))


@pytest.mark.parametrize("store", [False, True])
def test_only_the_early_layers_follow_the_batch(store):
    model = nn.Sequential(nn.BatchNorm1d(1, eps=1e-12), nn.BatchNorm1d(1, eps=1e-12)).eval()
    x = torch.tensor([[1.0], [3.0], [5.0]])  # mean 3, variance 4
    with substituting(norms.early_layers(1, momentum=0.5, store=store)):
        torch.testing.assert_close(model(x), (x - 1.5) / math.sqrt(2.5))
    assert [layer.running_mean.item() for layer in model] == [1.5 if store else 0, 0]


@pytest.mark.parametrize("batch_size", [1, 54])
def test_a_clean_stream_of_one_class_gets_the_sources_own_logits(batch_size):
    model, batches = digit_reader(), IMAGES[SEVENS[:54]].repeat(2, 1, 1, 1).split(batch_size)
    steady, source = (replay(tta.adapt(model, name), batches) for name in ("steady", "source"))
    torch.testing.assert_close(steady, source, atol=1e-4, rtol=0)


def test_a_shifted_mix_gets_roids_steps():
    steady, roid = (tta.adapt(digit_reader(), name) for name in ("steady", "roid"))
    for _ in range(3):
        logits, _ = steady(FADED), roid(FADED)
        assert steady.log["answered_by"] == LEARNER
    assert (logits.argmax(1) == LABELS).float().mean() > 0.9
    torch.testing.assert_close(list(steady.model.parameters()), list(roid.model.parameters()))


@pytest.mark.parametrize(("length", "moved"), [(10, 10), (100, 25)])
def test_a_long_gradient_is_shortened(length, moved):
    steady = tta.adapt(digit_reader(), "steady", lr=1.0, weight_momentum=1.0)
    steady(IMAGES[:1])
    method = steady._method
    gradients = [torch.zeros_like(p) for p in method.parameters]
    gradients[0][0] = length
    method.step(gradients)
    assert (method.source_parameters[0] - method.parameters[0])[0].item() == pytest.approx(moved)


def test_a_shifted_stream_of_few_classes_gets_early_statistics_and_no_step():
    model, few = digit_reader(), (LABELS < 5).nonzero()[:, 0].repeat(2)
    steady = tta.adapt(model, "steady")
    right = [
        (replay(a, [FADED[few]] * 3)[-1].argmax(1) == LABELS[few]).float().mean()
        for a in (steady, tta.adapt(model, "source"))
    ]
    assert steady.log["answered_by"] == CAUTIOUS and right[0] > right[1] + 0.3
    assert all(map(torch.equal, steady.model.parameters(), model.parameters()))


@pytest.mark.parametrize(("batch_size", "delay"), [(48, 0), (8, 0), (1, 7)])
def test_it_lets_go_when_the_shift_ends(batch_size, delay):
    steady, source = tta.adapt(digit_reader()), tta.adapt(digit_reader(), "source")
    replay(steady, FADED.repeat(4, 1, 1, 1).split(batch_size))
    assert steady.log["answered_by"] == LEARNER
    logits = replay(steady, IMAGES.split(batch_size)).flatten(0, 1)
    torch.testing.assert_close(logits[delay:], source(IMAGES)[delay:], atol=1e-4, rtol=0)


def test_single_images_share_a_round_and_memory_stays_flat():
    steady, sizes, right = tta.adapt(digit_reader(), "steady"), [], []
    for _ in range(3):
        logits = replay(steady, FADED.split(1))[:, 0]
        right.append((logits.argmax(1) == LABELS).float().mean())
        torch.save(steady.state_dict(), file := io.BytesIO())
        sizes.append(file.tell())
    assert right[-1] > 0.85 and sizes[1] == sizes[2]


@pytest.mark.parametrize(
    ("images", "answering"),
    [(FADED, LEARNER), (FADED[LABELS < 5].repeat(2, 1, 1, 1), CAUTIOUS), (IMAGES[SEVENS], SOURCE)],
)
def test_the_export_is_the_model_that_is_answering(images, answering):
    steady = tta.adapt(digit_reader())
    replay(steady, [images] * 8)
    assert steady.log["answered_by"] == answering
    expected = steady._method.answerer()(images[:5], norms.STORED)
    torch.testing.assert_close(steady.export([])(images[:5]), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("lead", "expected"), [(0.02, [1.0, 3.0]), (0.12, [2.0, 2.0])])
def test_a_small_lead_leaves_much_of_the_sources_answer(lead, expected):
    (steady := tta.adapt(digit_reader()))(IMAGES[:1])
    method = steady._method
    method.answering, method.learner_lead = LEARNER, lead
    blended = method.blend(torch.tensor([0.0, 4.0]), torch.tensor([2.0, 2.0]))
    assert blended.tolist() == pytest.approx(expected)


def accuracy(model, method, images, labels, **more):
    adapter = tta.adapt(model, method, **more)
    predicted = torch.cat([adapter(batch) for batch in images.split(64)]).argmax(1)
    return 100 * (predicted == labels).float().mean()


@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize("shares", [(85, 15), (15, 85), (98, 2), (60, 30, 10), (9, 9, 9, 1, 1)])
def test_no_balance_of_classes_harms_it(shares, noise):
    weights = torch.tensor([*shares, *[0] * (10 - len(shares))]).float()[LABELS]
    drawn = torch.multinomial(weights, 512, replacement=True)
    stream = IMAGES[drawn] + noise * torch.randn(512, 3, 8, 8), LABELS[drawn]
    for classes in (None, range(len(shares))):
        source, steady = (
            accuracy(digit_reader(), method, *stream, classes=classes)
            for method in ("source", "steady")
        )
        assert steady >= source - 2


def test_it_needs_no_word_of_how_the_images_were_normalised(recwarn):
    model = digit_reader()
    model[0].weight.data /= 8
    steady = tta.adapt(model)
    logits = replay(steady, [8 * FADED] * 6)[-1]
    assert steady.log["answered_by"] == LEARNER and not recwarn
    assert (logits.argmax(1) == LABELS).float().mean() > 0.9


def test_it_adapts_to_signals():
    labels = torch.arange(384) % 6
    waves = (torch.arange(32) * (labels[:, None, None] + 1) / 3 + 6 * torch.rand(384, 6, 1)).sin()
    blocks = [m for c in (6, 16) for m in (nn.Conv1d(c, 16, 5), nn.BatchNorm1d(16), nn.ReLU())]
    head = nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(16, 6)
    model = trained_on(nn.Sequential(*blocks, *head), waves, labels)
    weak = waves / 5 + 1
    assert accuracy(model, "steady", weak, labels) > accuracy(model, "source", weak, labels) + 30


@pytest.mark.parametrize("shares", [[1] * 6, [20, 1, 1, 1, 1, 1], [1, 0, 0, 0, 0, 0]])
def test_a_table_keeps_its_accuracy_whatever_the_balance(shares):
    centres, labels = 2 * torch.randn(6, 8), torch.arange(384) % 6
    blocks = [m for c in (8, 16) for m in (nn.Linear(c, 16), nn.BatchNorm1d(16), nn.ReLU())]
    model = nn.Sequential(*blocks, nn.Linear(16, 6))
    trained_on(model, centres[labels] + torch.randn(384, 8), labels)
    labels = torch.multinomial(torch.tensor(shares).float(), 384, replacement=True)
    rows = centres[labels] + torch.randn(384, 8)
    assert accuracy(model, "steady", rows, labels) >= accuracy(model, "source", rows, labels) - 2


def test_it_adapts_a_segmenter_frame_by_frame():
    labels = torch.randint(3, (12, 4, 4)).repeat_interleave(4, 1).repeat_interleave(4, 2)
    frames = torch.eye(3)[labels].movedim(-1, 1) + 0.2 * torch.randn(12, 3, 16, 16)
    blocks = [m for c in (3, 8) for m in (nn.Conv2d(c, 8, 1), nn.BatchNorm2d(8), nn.ReLU())]
    model = trained_on(nn.Sequential(*blocks, nn.Conv2d(8, 3, 1)), frames, labels)
    source, steady = (
        replay(tta.adapt(model, name), (frames / 10).split(1))[:, 0].argmax(1) == labels
        for name in ("source", "steady")
    )
    assert steady.float().mean() > 0.99 > 0.9 > source.float().mean()


def test_a_model_with_nothing_to_adapt_answers_as_it_is_and_says_so():
    model, rows = nn.Linear(4, 6), torch.randn(64, 4)
    with pytest.warns(UserWarning, match="trains nothing here"):
        torch.testing.assert_close(tta.adapt(model)(rows), model(rows))


def layer_norm_model():
    model = nn.Sequential(nn.LayerNorm(6), nn.Linear(6, 6, bias=False))
    model[1].weight.data = torch.eye(6)
    return model


def test_without_batch_norm_it_learns_only_from_a_mix_of_classes():
    model, mixed = layer_norm_model(), torch.eye(6).repeat(8, 1) + 0.1 * torch.randn(48, 6)
    for images, learns in ((mixed, True), (mixed[::6].repeat(6, 1), False)):
        steady = tta.adapt(model, "steady", augmentation="mirror")
        replay(steady, [images] * 3)
        assert steady.model[0].weight.equal(model[0].weight) != learns


def test_a_learner_that_falls_behind_never_answers_and_starts_again_more_slowly():
    model, images = layer_norm_model(), torch.eye(6).repeat(8, 1) + 0.1 * torch.randn(48, 6)
    steady = tta.adapt(model, "steady", augmentation="mirror")
    steady(images)
    steady.model[0].weight.data.zero_()  # every answer is now a guess
    torch.testing.assert_close(steady(images), model(images))
    assert steady.model[0].weight.equal(model[0].weight)
    steady(images)  # Adam's first step is as long as its rate
    moved = (steady.model[0].weight - 1).abs().max().item()
    assert moved == pytest.approx(1e-3 * 0.5 * 1.01 * 0.99, rel=1e-3)


@pytest.fixture
def cifar(cifar_sample, resnet20):
    """Real images for the real network, with so many of each class, perhaps under noise."""
    images, labels = cifar_sample

    def stream(counts, noisy=False):
        rng = np.random.default_rng(0)
        drawn = [rng.choice(np.flatnonzero(labels == k), count) for k, count in counts.items()]
        drawn = rng.permutation(np.concatenate(drawn))
        pixels = tta.corrupt(images[drawn], "gaussian_noise", 5, 0) if noisy else images[drawn]
        return to_input(pixels, **resnet20.pretrained_cfg), torch.tensor(labels[drawn])

    return stream


@pytest.mark.parametrize(
    ("counts", "noisy", "classes"),
    [
        (dict.fromkeys(range(5), 64), False, None),
        ({3: 40}, False, None),
        ({0: 435, 8: 77}, True, [0, 8]),
        ({0: 77, 8: 435}, True, [0, 8]),
    ],
)
def test_streams_that_harm_tent_leave_it_with_the_source(resnet20, cifar, counts, noisy, classes):
    images, labels = cifar(counts, noisy)
    labels = (labels == 8).long() if classes else labels
    source, steady, tent = (
        accuracy(resnet20, method, images, labels, classes=classes)
        for method in ("source", "steady", "tent")
    )
    assert steady >= source - 2 and tent < steady - 2


@pytest.mark.parametrize("batch_size", [1, 50])
def test_real_clean_images_after_noise(resnet20, cifar, batch_size):
    (noisy, _), (clean, _) = (cifar(dict.fromkeys(range(10), n), n > 15) for n in (30, 15))
    replay(steady := tta.adapt(resnet20), noisy.split(batch_size))
    assert steady.log["answered_by"] == LEARNER
    found = replay(steady, clean.split(batch_size)).flatten(0, 1)
    assert found[16:].argmax(1).equal(resnet20(clean)[16:].argmax(1))
