"""What only a GPU can show. `tests/methods/test_contract.py` compares each method with a CPU."""

import copy
from dataclasses import replace

import pytest
import torch
from helpers import OPEN
from torch import nn

import tta
from tta.data.clean import load_split
from tta.derivatives import ssm_losses
from tta.hardware import exact_arithmetic
from tta.models import training
from tta.models.architectures.resnet import CifarResNet
from tta.models.catalogue import MODELS
from tta.runs import loop

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", loop._WITHOUT_BRANCHES)
def test_a_replayed_run_has_the_record_of_an_ordinary_one(lab, monkeypatch, method, precision):
    stream = lab.benchmark("cifar10_c").replace(images=200, batch_size=32)  # the last is short
    run, replays, replay = stream.runs(method)[0], [], torch.cuda.CUDAGraph.replay
    workspace = replace(lab.workspace, device="cuda", precision=precision)
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    replayed = loop.execute(run, workspace).batches
    monkeypatch.setattr(loop, "_WITHOUT_BRANCHES", ())
    ordinary = loop.execute(run, workspace).batches
    assert len(replays) == 4
    assert replayed | {"seconds": None} == ordinary | {"seconds": None}


def test_replayed_training_gives_the_weights_of_ordinary_training(tmp_path, monkeypatch):
    recipe = replace(MODELS["resnet8_digits"], epochs=2, crop_and_flip=True, shards=2)
    examples = load_split("digits", "train", tmp_path)[:300]

    def trained(name):
        with exact_arithmetic():
            model = training.train(
                recipe, examples, tmp_path / name, torch.device("cuda"), "float32"
            )
        return model.state_dict()

    replayed = trained("replayed")
    monkeypatch.setattr(training, "Replayed", lambda function: function)
    torch.testing.assert_close(replayed, trained("ordinary"))


@pytest.mark.parametrize("norm", ["batch", "group"])
def test_score_matching_with_recomputed_blocks_steps_as_on_a_cpu(monkeypatch, norm):
    monkeypatch.setattr(ssm_losses, "RECOMPUTE_ABOVE", 0)
    model, images = CifarResNet(10, 1, norm, rotation_head=False), torch.randn(8, 3, 8, 8)
    nn.init.normal_(model.classifier.weight)
    logs = []
    for device in ("cpu", "cuda"):
        adapter = tta.adapt(copy.deepcopy(model).to(device), "retta", **OPEN["retta"])
        with exact_arithmetic():
            adapter(images)
        logs.append(adapter.log)
    assert "ssm_ratio" in logs[0] and logs[1] == pytest.approx(logs[0], rel=1e-2, abs=1e-4)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.head = nn.LayerNorm(4), nn.Linear(8, 6)
        self.lstm = nn.LSTM(4, 8, num_layers=2, dropout=0.5, batch_first=True)

    def forward(self, x):
        return self.head(self.lstm(self.norm(x))[0][:, -1])


def test_an_lstm_adapts_as_on_a_cpu_and_keeps_its_dropout():
    model, batches = Recurrent(), torch.randn(3, 16, 5, 4)
    on_cpu, on_gpu = (tta.adapt(m, "tent", lr=1.0) for m in (model, copy.deepcopy(model).cuda()))
    with exact_arithmetic():
        for batch in batches:
            torch.testing.assert_close(on_gpu(batch), on_cpu(batch), atol=1e-4, rtol=0)
    assert (on_gpu.model.lstm.dropout, on_gpu.model.lstm.training) == (0.5, False)


def test_a_run_is_in_float32_unless_told_otherwise(lab):
    workspace = replace(lab.workspace, device="cuda", precision="auto")
    record = loop.execute(lab.benchmark("cifar10_c").runs("tent")[0], workspace)
    assert record.provenance.precision == "float32"
