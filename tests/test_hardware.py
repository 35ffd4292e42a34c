from contextlib import nullcontext

import pytest
import torch
from torch.overrides import TorchFunctionMode

from tta import hardware
from tta.launch.local import Local
from tta.methods.tent import Tent
from tta.runs import Lab, loop
from tta.runs.loop import execute

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


@no_gpu
def test_a_gpu_that_cannot_run_a_kernel_is_explained(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(hardware, "_best_device", hardware._best_device.__wrapped__)
    assert hardware.choose_device("auto").type == "cpu"
    assert "Warning: using the CPU. PyTorch" in capsys.readouterr().err
    with pytest.raises(ValueError, match=r"cannot compute on cuda \(.+\).*TORCH_INDEX"):
        hardware.choose_device("cuda")


def test_timed_runs_use_the_gpu_unless_the_lab_only_reads(two_gpus):
    assert Lab().timed_on == Lab(compute=False, device="cuda:1").timed_on == "cuda"
    assert Lab(compute=False).timed_on == Lab(device="cpu").timed_on == "cpu"
    assert [Lab(slurm={"gpus": n}).timed_on for n in (0, 1)] == ["cpu", "cuda"]


@pytest.mark.parametrize(("gigabytes", "workers"), [(1, 2), (4, 4), (80, 8)])
def test_workers_share_a_gpu_as_far_as_memory_allows(two_gpus, monkeypatch, gigabytes, workers):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (gigabytes * 2**30, 0))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    lab = Lab(scale="smoke")
    stream = lab.benchmark("cifar10_c")
    assert Local().parallel(lab.workspace, stream.runs("tent")) == workers
    assert Local().parallel(lab.workspace, stream.replace(timed_on="cuda").runs("tent")) == 2


def test_a_run_has_exact_arithmetic_and_leaves_the_settings_as_they_were(lab, monkeypatch):
    cudnn, seen, loss = torch.backends.cudnn, set(), Tent.loss

    def spy(self, logits):
        seen.add((cudnn.deterministic, cudnn.conv.fp32_precision))
        return loss(self, logits)

    monkeypatch.setattr(Tent, "loss", spy)
    execute(lab.benchmark("cifar10_c").runs("tent")[0], lab.workspace)
    assert seen == {(True, "ieee")} and cudnn.allow_tf32 and not cudnn.deterministic


def test_a_runs_step_of_tent_reads_from_the_device_once(lab, monkeypatch):
    reads, steps, take_step = [], [], loop.take_step

    class Counting(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in {"cpu", "item", "tolist", "__bool__", "__float__", "nonzero"}:
                reads.append(function.__name__)
            return function(*args, **kwargs or {})

    def counted(*arguments):
        with Counting() if len(steps) == 1 else nullcontext():  # the first examines the model
            steps.append(take_step(*arguments))
        return steps[-1]

    monkeypatch.setattr("tta.runs.scoring.Step.diverged", False)  # that reads the copy on the CPU
    monkeypatch.setattr(loop, "take_step", counted)
    execute(lab.benchmark("cifar10_c").runs("tent")[0], lab.workspace)
    assert reads == ["cpu"]


@pytest.mark.parametrize("level", ["high", "medium"])
def test_exact_arithmetic_puts_back_the_precision_of_matrix_products(level):
    torch.set_float32_matmul_precision(level)
    try:
        with hardware.exact_arithmetic():
            assert not torch.backends.cuda.matmul.allow_tf32  # it raises if the switches disagree
        assert torch.get_float32_matmul_precision() == level
    finally:
        torch.set_float32_matmul_precision("highest")
