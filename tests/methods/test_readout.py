"""A model is read as it is: the axis of its classes, a single logit, and some of its classes."""

import copy

import pytest
import torch
from helpers import BATCHES, OPEN, QUICK, replay, trained_toy
from torch import nn
from torch.overrides import TorchFunctionMode

import tta
from tta.losses import entropy

X = BATCHES[:3, :16]


class Then(nn.Module):
    def __init__(self, model, function):
        super().__init__()
        self.model, self.function = model, function

    def forward(self, x):
        return self.function(self.model(x))


@pytest.mark.parametrize("frames", [7, 5])  # also as many as there are classes
@pytest.mark.parametrize("ending", [torch.positive, lambda z: z.log_softmax(-1)])
@pytest.mark.parametrize("method", ["tent", "aea"])
def test_classes_may_come_last(frames, ending, method):
    model = nn.Sequential(nn.Linear(4, 6), nn.LayerNorm(6), nn.Linear(6, 5))
    last = tta.adapt(Then(model, ending), method, lr=0.5)
    by_rows = tta.adapt(model, method, lr=0.5)
    for clips in (torch.randn(3, frames, 4), torch.randn(3, frames, 4), torch.randn(1, 9, 4)):
        torch.testing.assert_close(last(clips).flatten(0, 1), by_rows(clips.flatten(0, 1)))
    assert last.class_axis == 2


@pytest.mark.parametrize("rows", [[3], [3, 4]])
def test_a_sigmoid_that_is_not_the_last_step_is_refused(rows):
    model = Then(with_rows(trained_toy(), rows), lambda z: 0.9 * z.sigmoid())
    with pytest.raises(ValueError, match="of no single sigmoid"):
        tta.adapt(model)(X[0])


def test_an_axis_that_nothing_shows_is_refused():
    with pytest.raises(ValueError, match="which axis has the classes"):
        tta.adapt(nn.LayerNorm(4), "tent")(torch.randn(3, 7, 4))


def with_rows(model, rows):
    """A copy whose last layer has these of its rows; None is a row of zeros."""
    model = copy.deepcopy(model)
    for name, values in list(model[-1].named_parameters()):
        chosen = [0 * values[0] if row is None else values[row] for row in rows]
        setattr(model[-1], name, nn.Parameter(torch.stack(chosen).detach()))
    return model


def logits_of(model, method, batches=X, **more):
    options = QUICK.get(method, {}) | OPEN.get(method, {})
    return replay(tta.adapt(model, method, **options, **more), batches)


@pytest.mark.parametrize("ending", [torch.positive, torch.squeeze, torch.sigmoid])
@pytest.mark.parametrize("method", ["source", "tent", "aea", "t3a", "retta", "steady"])
def test_one_logit_is_two(method, ending):
    one, two = Then(with_rows(trained_toy(), [3]), ending), with_rows(trained_toy(), [None, 3])
    for batches in (X, X[:, :1]):
        expected = logits_of(two, method, batches)
        torch.testing.assert_close(logits_of(one, method, batches), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("ending", [torch.positive, lambda z: z.squeeze(1)])
def test_one_logit_for_each_pixel_is_two(ending):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Conv2d(4, 1, 1))
    expected = logits_of(with_rows(model, [None, 0]), "tent")
    torch.testing.assert_close(logits_of(Then(model, ending), "tent"), expected)


@pytest.mark.parametrize("method", ["source", "tent", "aea", "t3a", "deyo", "retta", "roid"])
def test_classes_is_the_model_cut_to_those_rows(method):
    found = logits_of(trained_toy(), method, classes=[9, 1, 4])
    expected = logits_of(with_rows(trained_toy(), [9, 1, 4]), method)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def test_the_probabilities_of_a_group_add_up():
    p = trained_toy().eval()(X[0]).double().softmax(1)
    sums = torch.stack([p[:, 1] + p[:, 2], p[:, 7]], 1)
    found = tta.adapt(trained_toy(), "source", classes=[[1, 2], 7])(X[0]).softmax(1)
    torch.testing.assert_close(found, (sums / sums.sum(1, keepdim=True)).float())


@pytest.mark.parametrize(
    "classes", [[1], [1, 1], [1, -1], [[1], []], "ab", [0.5, 1], {1, 2}, [1, 10]]
)
def test_wrong_classes_are_refused(classes):
    with pytest.raises(ValueError, match=r"classes (is|has)"):
        tta.adapt(trained_toy(), classes=classes)(X[0])


class FrozenBackbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = (
            trained_toy()[:-1],
            nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 10)),
        )

    def forward(self, x):
        with torch.no_grad():
            features = self.body(x)
        return self.head(features)


def test_what_no_gradient_reaches_is_named():
    with pytest.warns(UserWarning, match=r"reaches 4 of the 6 .*'body\.1\.weight'"):
        tta.adapt(FrozenBackbone(), "tent")(X[0])


def volume_net():
    return nn.Sequential(nn.Conv3d(1, 4, 1), nn.InstanceNorm3d(4), nn.Conv3d(4, 3, 1))


def signal_net():
    return nn.Sequential(nn.Conv1d(6, 4, 8), nn.BatchNorm1d(4), nn.Flatten(), nn.Linear(4, 10))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "shape", "method", "cause"),
    [
        (FrozenBackbone, (3, 8, 8), "tea", "gradient by its input"),
        (FrozenBackbone, (3, 8, 8), "retta", "gradient by its input"),
        (volume_net, (1, 4, 4, 4), "tent", 'scale or shift.*trainable="all"'),
        (volume_net, (1, 4, 4, 4), "t3a", "one per pixel"),
        (signal_net, (6, 8), "roid", "to augment"),
        (signal_net, (6, 8), "deyo", "tiles"),
    ],
)
def test_a_refusal_offers_only_what_runs(make, shape, method, cause):
    model, batch = make(), torch.rand(16, *shape)
    with pytest.raises(ValueError, match=cause) as refusal:
        tta.adapt(model, method)(batch)
    for offered in str(refusal.value).split("can run here: ")[1].rstrip(".").split(", "):
        assert logits_of(model, offered, [batch]).isfinite().all()
    if 'trainable="all"' in cause:
        assert tta.adapt(model, method, trainable="all")(batch).isfinite().all()


def test_an_error_that_is_not_about_shape_does_not_blame_it():
    def failing(_):
        raise RuntimeError("the licence has run out")

    with pytest.raises(ValueError, match="licence") as refusal:
        tta.adapt(Then(trained_toy(), failing))(X[0])
    assert "shape" not in str(refusal.value)


def test_a_childs_replaced_forward_leads_to_the_copy():
    model = trained_toy().eval()
    inner, before = model[1].forward, copy.deepcopy(model.state_dict())
    model[1].forward = lambda x: inner(x)
    found = logits_of(model, "note")
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    torch.testing.assert_close(found, logits_of(trained_toy(), "note"))


def test_any_other_way_back_to_the_original_is_refused():
    model = trained_toy()
    hidden, before = {"call": model[1].forward}, copy.deepcopy(model.state_dict())
    model[1].forward = lambda x: hidden["call"](x)
    with pytest.raises(ValueError, match="still calls a layer of your original"):
        logits_of(model, "note")
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


class Projected(tta.Learner):
    def setup(self):
        self.predictor = self.train_also(nn.Linear(self.classes, self.classes), lr=0.5)
        self.features, self.classes = "mine", "mine too"

    def loss(self, logits):
        return entropy(self.predictor(logits))


def test_a_module_of_ones_own_trains_under_any_name(recwarn):
    (adapter := tta.adapt(trained_toy(), Projected))(X[0])
    before = adapter._method.predictor.weight.clone()
    adapter(X[1])
    assert not adapter._method.predictor.weight.equal(before)
    assert tta.check_method(Projected, long_stream=0) and not recwarn


def test_a_copied_head_with_dropout_trains_and_is_seeded():
    class Copied(Projected):
        def setup(self):
            frozen = nn.Linear(10, 10).requires_grad_(False)
            self.predictor = self.train_also(nn.Sequential(nn.Dropout(), frozen))

    assert tta.check_method(Copied, long_stream=0)


def test_a_parameter_that_would_never_move_is_refused():
    class Added(Projected):
        def setup(self):
            self.predictor = nn.Linear(10, 10)
            self.parameters += self.predictor.parameters()

    with pytest.raises(ValueError, match="train_also"):
        tta.check_method(Added)


# AdaDEM is defined with a K × K matrix.
@pytest.mark.parametrize("method", sorted({*tta.list_methods()} - {"ttt", "adadem"}))
def test_memory_is_linear_in_the_classes(method):
    classes, sizes = 3000, []

    class Measuring(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    with Measuring():
        logits_of(nn.Sequential(*trained_toy()[:-1], nn.Linear(64, classes)), method, X[:1, :8])
    assert classes < max(sizes) <= 256 * classes


def test_the_copy_of_a_reset_adapter_still_stores_no_statistics():
    (adapter := tta.adapt(trained_toy(), "tent"))(X[0])
    adapter.reset()
    adapter.model(X[1])
    assert adapter.model[1].running_mean.equal(trained_toy()[1].running_mean)
