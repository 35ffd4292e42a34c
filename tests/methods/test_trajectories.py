"""Every method against the logits of its authors' code, batch by batch."""

import pytest
import torch
from helpers import ARRAYS, TRAJECTORIES, trained_toy

import tta


@pytest.mark.parametrize("case", TRAJECTORIES["cases"], ids=lambda case: case["name"])
def test_case(case):
    adapter = tta.adapt(trained_toy(), case["method"], case["protocol"], **case["options"])
    logits, logs = [], []
    for batch in ARRAYS[f"streams/{case['stream']}"]:
        logits.append(adapter(batch))
        logs.append(adapter.log)
    expected = ARRAYS[f"logits/{case['name']}"].float()
    torch.testing.assert_close(torch.stack(logits), expected, atol=case["atol"], rtol=0)

    trace = case.get("trace", {})
    if "selected" in trace:
        assert [round(32 * log["kept"]) for log in logs] == trace["selected"]
    for name in {"reset", "augmented", "ssm_weight"} & set(trace):
        assert [log[name] for log in logs] == pytest.approx(list(map(float, trace[name])), abs=1e-3)
