"""Each command that the page "Which method?" advises, on a folder of its kind of stream."""

import io
import shlex

import pandas as pd
import pytest
from commands import run
from PIL import Image

from tta.files import cache_dir
from tta.launch.notebooks import find_notebooks
from tta.report.exhibits import exhibits
from tta.runs import Lab

pytestmark = pytest.mark.slow

LAB = Lab(compute=False)
BENCHMARKS = {
    "BatchNorm": "cifar10_c",
    "GroupNorm": "cifar10_c_group_norm",
    "Transformer": "vit_tiny_imagenet_c",
}
STREAMS = {
    "may be clean": {"corruptions": ["clean"]},
    "shifted, shuffled": {},
    "shifted, a few at a time": {},
    "shifted, 100 of a class in a row": {"order": "blocks"},
    "shifted, a class at a time": {"order": "by_class"},
}
MODEL = """
from tta.runs import Lab

def load():
    lab = Lab()
    return lab.workspace.load_model(lab.benchmark("{}").runs("source")[0].model).model
"""


@pytest.fixture(scope="module")
def advice():
    table = next(exhibits(find_notebooks(["advice"])[0].execute({}), "advice"))
    frame = pd.read_csv(io.BytesIO(table.files["advice_table_1.csv"]), index_col=0)
    assert len(frame) == len(BENCHMARKS) * len(STREAMS)
    return frame.astype(str).map(
        lambda text: text.removeprefix("'")
    )  # a CSV guards what looks like a formula


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("model", BENCHMARKS)
def test_an_advised_command_gains_what_its_row_says(advice, model, stream, tmp_path):
    is_large = model == "Transformer"
    benchmark = LAB.benchmark(BENCHMARKS[model], "picture", images=192 if is_large else 1920)
    (case,) = benchmark.replace(protocol="standard", watched=True, **STREAMS[stream]).runs("source")
    if not (cache_dir() / "imported" / case.shift.dataset).exists():
        pytest.skip(f"needs {case.shift.dataset}")
    (tmp_path / "model.py").write_text(MODEL.format(BENCHMARKS[model]))
    (folder := tmp_path / "images").mkdir()
    labels = {}
    for pixels, classes in case.stream.batches(case.shift.load(cache_dir()), case.seed):
        for image, label in zip(pixels, classes, strict=True):
            Image.fromarray(image).save(folder / (name := f"{len(labels)}.png"))
            labels[name] = label
    source = LAB.workspace.load_model(case.model)
    mean, std = (",".join(map(str, values)) for values in (source.mean, source.std))
    command = ["predict", "model.py:load", "images", "--size", str(len(image)), "--no-crop"]

    row = advice.loc[f"{model}; {stream}"]
    flags = shlex.split(row.Flags)
    result = run([*command, "--mean", mean, "--std", std, *flags], cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    answers = pd.read_csv(io.StringIO(result.stdout))
    (unadapted,) = Lab(results=tmp_path / "results", jobs=1).records({"": [case]})[""]
    gain = 100 * (answers.prediction == answers.file.map(labels)).mean() - unadapted.accuracy
    print(f"{model}, {stream}: {gain:+.1f}")
    least = 0 if row.Gain == "not measured" else float(row.Gain.split()[0].replace("−", "-"))
    assert gain >= least - 2  # the command has another order than the record
