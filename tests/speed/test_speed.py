"""That the benchmark measures the right things. No test here judges a speed."""

import itertools
import json
import runpy

import pytest
import torch
from commands import PROJECT
from helpers import BATCHES, replay, trained_toy

import tta
from tta import hardware
from tta.adapter.registry import METHODS
from tta.data.families.digits import digits
from tta.models.architectures.resnet import CifarResNet
from tta.report.speed import speed_tables
from tta.speed.measure import interleaved_seconds, measure
from tta.speed.plain_loop import plain_adapter

MACHINE = {"device": "Abacus", "threads": 1, "bfloat16": False, "versions": {"torch": "0"}}


@pytest.mark.parametrize("method", ["tent", "aea"])
def test_the_plain_loop_computes_what_the_adapter_does(method):
    plain, ours = plain_adapter(trained_toy(), method), tta.adapt(trained_toy(), method, "ttab")
    torch.testing.assert_close(replay(plain, BATCHES), replay(ours, BATCHES), atol=1e-4, rtol=0)


def test_contenders_take_turns_and_the_warm_up_is_dropped(monkeypatch):
    order = []
    monkeypatch.setattr(hardware.time, "perf_counter", itertools.count().__next__)
    contenders = {name: lambda batch, name=name: order.append(name) or batch for name in "ab"}
    assert interleaved_seconds(contenders, BATCHES[:3]) == {"a": [1, 1], "b": [1, 1]}
    assert "".join(order) == "abbaab"


def test_peak_memory_is_the_most_held_at_once():
    def work():
        held = [torch.empty(1000), torch.empty(2000)]
        held.pop()
        held.append(torch.empty(500))

    assert hardware.peak_bytes(work, torch.device("cpu")) == 4 * 3000


def test_ratios_by_hand(tmp_path):
    seconds = {"plain": [8, 12, 18], "plain, compiled": [4, 6, 9], "float32": [2, 2, 1]}
    rows = [
        {"network": "N", "method": "tent", "path": path, "auto": 0, "seconds": s}
        for path, s in seconds.items()
    ]
    content = {"format": 1, "parts": {"steps": {"machine": MACHINE, "rows": rows}}}
    (path := tmp_path / "benchmark.json").write_text(json.dumps(content))
    cells = speed_tables(path)["steps"].cells
    assert cells.loc["TENT, N", "ours, float32"].tolist() == ["2,000.0", "3.00", "2.00–9.00", "3"]
    assert cells.loc[("TENT, N", "plain"), "speed-up"] == "0.50"


def test_every_interface_is_timed():
    model = CifarResNet(10, blocks=1, rotation_head=False)
    model.pretrained_cfg = {"input_size": (3, 16, 16)}
    time_interfaces = runpy.run_path(PROJECT / "benchmarks/interfaces.py")["time_interfaces"]
    seconds = time_interfaces(model, digits("test")[:32], batch_size=16)
    assert {"the plain loop", "predict", "compare, with tune", "fog"} <= seconds.keys()
    assert min(seconds.values()) > 0


def test_parts_are_added_to_the_file(lab, tmp_path):
    for part in ("steps", "sweep"):
        measure(lab, [part], 1, path := tmp_path / "benchmark.json")
    tables = speed_tables(path)
    assert list(tables) == ["steps", "sweep"]
    assert float(tables["sweep"].cells.loc["float32", "worst stream"]) < 1


def test_another_file_is_not_overwritten(lab, tmp_path):
    (path := tmp_path / "notes.json").write_text("{}")
    with pytest.raises(ValueError, match="holds no benchmark"):
        measure(lab, ["steps"], 1, path)
    assert path.read_text() == "{}"


@pytest.mark.slow
@pytest.mark.filterwarnings("error::tta.errors.AdaptationWarning")
def test_every_method_is_timed(lab, tmp_path):
    """Batches of 8 would bring a warning of harm, which the benchmark must not pass on."""
    measure(lab.model_copy(update={"batch_size": 8}), ["methods"], 1, tmp_path / "benchmark.json")
    assert len(speed_tables(tmp_path / "benchmark.json")["methods"].cells) == len(METHODS)


@pytest.mark.slow
def test_a_metered_run_records_its_peak_memory(lab):
    fog = lab.benchmark("cifar10_c").replace(corruptions=["fog"], seeds=[0], images=128)
    metered = fog.replace(timed_on="cpu", metered=True)
    records = lab.records({method: metered.runs(method) for method in ("bn", "tent")})
    (bn,), (tent,) = records.values()
    one_layer = 64 * 16 * 16 * 16 * 4 / 2**20  # MiB of the first stage's activations
    assert bn.peak_mib > 2 * one_layer and tent.peak_mib > bn.peak_mib + one_layer


def test_a_stored_part_that_is_no_longer_measured_still_opens(tmp_path):
    rows = [{"network": "N", "fused": [1, 1, 2], "in_steps": [1, 2, 6]}]
    content = {"format": 1, "parts": {"fused_norm": {"machine": MACHINE, "rows": rows}}}
    (path := tmp_path / "benchmark.json").write_text(json.dumps(content))
    cells = speed_tables(path)["fused_norm"].cells
    assert cells.loc["N"].tolist() == ["1,000.00", "2,000.00"]
