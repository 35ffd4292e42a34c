"""`tta check` passes here, and fails when a method or a kernel is broken."""

import pytest
import torch
from commands import run

import tta
from tta.check import machine, reference
from tta.kernels import fast_convolutions
from tta.layers import network
from tta.methods.tent import Tent

CPU = torch.device("cpu")


def test_every_method_has_a_case():
    assert {case["method"] for case in reference.trajectories()["cases"]} == set(tta.list_methods())


@pytest.mark.slow
def test_the_command_passes_here():
    result = run(["check"])
    assert result.returncode == 0 and result.stdout.count(": ok. ") == 3, result.stdout
    assert "Warning" not in result.stderr


def test_a_broken_method_is_named(monkeypatch, capsys):
    monkeypatch.setattr(Tent, "loss", lambda self, z: 1.1 * tta.losses.entropy(z).mean())
    stored = reference.trajectories()
    two = [case for case in stored["cases"] if case["method"] in ("tent", "aea")]
    monkeypatch.setattr(reference, "trajectories", lambda: stored | {"cases": two})
    for name in ("kernels", "page"):
        monkeypatch.setattr(machine, name, lambda device: (True, ""))
    assert not machine.check_machine("cpu")
    printed = capsys.readouterr().out
    assert "Methods: FAILED" in printed and "tent_ttab: off by" in printed and "aea" not in printed


def test_a_kernel_that_is_wrong_only_on_the_way_back_is_caught(monkeypatch):
    def broken(device, precision, plain):
        right = fast_convolutions(device, precision, plain).get(torch.conv2d, plain)

        def convolution(*arguments):
            y = right(*arguments)
            return y + 0.01 * (y - y.detach())

        return {torch.conv2d: convolution}

    assert machine.kernels(CPU)[0]
    monkeypatch.setattr(network, "fast_convolutions", broken)
    passed, found = machine.kernels(CPU)
    assert not passed, found
