import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tta
from tta.runs.scoring import PixelScores


def test_both_kinds_of_miou_by_hand():
    truth = np.array([[[0, 0, 1, 255]], [[2, 2, 2, 2]]])
    predicted = torch.tensor([[[0, 2, 1, 1]], [[2, 2, 2, 0]]])
    logits, scores = F.one_hot(predicted, 4).movedim(-1, 1).float(), PixelScores(4)
    first, second = (scores(logits[k, None], truth[k, None]) for k in range(2))
    # Class 2 is predicted but absent, which only the pooled figure charges. Class 3 never counts.
    assert first["miou"] == pytest.approx(100 * (1 / 2 + 1) / 2)
    assert first["pooled_miou"] == pytest.approx(100 * (1 / 2 + 1 + 0) / 3)
    assert first["correct"] == pytest.approx(2 / 3) and second["miou"] == 75
    assert second["pooled_miou"] == pytest.approx(100 * (1 / 3 + 1 + 3 / 5) / 3)


@pytest.mark.parametrize("method", ["bn", "tent"])
def test_the_oasis_protocol_against_plain_pytorch(method):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 3, 1))
    adapter = tta.adapt(model, method, "oasis", **({"lr": 0.5} if method == "tent" else {}))
    optimizer = torch.optim.SGD(model[1].parameters(), 0.5 * (method == "tent"))
    for frame in 2 + torch.randn(3, 1, 3, 8, 8):
        optimizer.zero_grad()
        torch.distributions.Categorical(
            logits=model.train()(frame).movedim(1, -1)
        ).entropy().mean().backward()
        optimizer.step()
        torch.testing.assert_close(adapter(frame), model.eval()(frame))
    torch.testing.assert_close(adapter.model(frame), model(frame))


def test_the_oasis_protocol_refuses_a_method_with_passes_of_its_own():
    with pytest.raises(ValueError, match=r"not defined for sar.*tent, aea"):
        tta.adapt(nn.BatchNorm2d(3), "sar", "oasis")


def test_a_segmenter_learns_and_its_record_holds_the_last_frame(lab):
    frames = lab.model_copy(update={"corruptions": ("dusk",)}).benchmark("segmentation")
    (record,) = lab.records({"BN": frames.runs("bn")})["BN"]
    dusk = record.run.shift.load(lab.data)
    assert np.array_equal(record.picture("truth"), dusk.labels[-1])
    background = (dusk.labels == 10).sum() / (dusk.labels != 255).sum()
    assert record.provenance.clean_error < 90 * (1 - background)
    scored = dusk.labels[-1] != 255
    right = (record.picture("prediction") == dusk.labels[-1])[scored].mean()
    assert record.column("correct")[-1] == pytest.approx(right, abs=1e-4)
