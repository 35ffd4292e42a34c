"""A notebook that is changed: by options, as a copy, or from nothing."""

import os
import shlex
import subprocess
import sys

import jupytext
import pytest
from commands import PROJECT, record_files, reproduce, run, sweep_with_zerosiam
from typer.testing import CliRunner

from tta import cli, report, workers
from tta.launch.notebooks import Notebook, find_notebooks
from tta.runs import Lab

TABLE_5 = PROJECT / "notebooks" / "aea_table_05_loss_terms.py"


def planned(*words):
    return CliRunner().invoke(cli.app, ["reproduce", *map(str, words), "--dry-run"])


def test_an_option_reaches_the_rows_that_do_not_set_it():
    cifar = Lab(method_options=["aea.lcs_weight=10", "lr=0.01"]).benchmark("cifar10_c")
    aea, row, tent, bn = (
        runs[0].method.options
        for runs in (
            cifar.runs("aea"),
            cifar.runs("aea", lcs_weight=0),
            *map(cifar.runs, ["tent", "bn"]),
        )
    )
    assert (aea["lcs_weight"], row["lcs_weight"], aea["lr"], tent["lr"]) == (10, 0, 0.01, 0.01)
    assert "lr" not in bn


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["aea_table_05", "--option", "aea.lcs_wait=1"], "Did you mean 'lcs_weight'"),
        (["aea_table_05", "--option", "retta.lr=1"], "Unknown method in --option"),
        (["aea_table_05", "--option", "nothing=1"], "Unknown option"),
        (["aea_table_14", "--option", "aea.trainable=all"], "each row sets its own"),
        (["mine/aea_table_05_loss_terms.py"], "There is no notebook"),
    ],
)
def test_a_change_that_would_have_no_effect_is_refused(words, message):
    assert message in str(planned(*words).exception)


def test_a_rate_may_be_given_as_a_parameter():
    by_parameter = planned("aea_table_06", "-p", "lr", "0.01").stdout
    assert by_parameter == planned("aea_table_06", "--option", "lr=0.01").stdout
    assert by_parameter != planned("aea_table_06").stdout


@pytest.mark.parametrize("ending", [".py", ".ipynb"])
def test_a_copy_under_the_books_name_is_the_one_that_is_planned(tmp_path, ending):
    text = TABLE_5.read_text().replace('scale = "reduced"', 'scale = "smoke"')
    jupytext.write(
        jupytext.reads(text, "py"), path := (tmp_path / TABLE_5.name).with_suffix(ending)
    )
    (copy,) = find_notebooks([str(path)])
    assert {run.shift.dataset for run in copy.runs({})} == {"digits"}


def test_a_changed_page_says_so_and_gives_no_verdict(lab):
    def shown(lab):
        fog = lab.benchmark("cifar10_c").replace(corruptions=["fog"])
        rows = lab.records({"BN": fog.runs("bn"), "Source": fog.runs("source")})
        claim = report.Claim(1, "BN beats Source", report.margin(rows, "BN", "Source"), 1.0)
        return str(report.error_table(rows)), report.verdicts(lab.scale, claim).cells.columns

    page = lab.model_copy(update={"notebook": "page", "corruptions": None})
    table, columns = shown(page)
    assert "Not the book's" not in table and "Verdict" in columns
    table, columns = shown(page.model_copy(update={"method_options": ("unbiased=false",)}))
    assert "Not the book's setting: unbiased=false" in table and "Verdict" not in columns


def test_a_lab_of_the_notebooks_own_making_is_refused_and_computes_nothing(tmp_path):
    cell = f"from tta.runs import Lab\nlab = Lab(scale='smoke', results={str(tmp_path)!r})\n"
    (path := tmp_path / "mine.py").write_text(
        f"# %%\n{cell}lab.records({{'': lab.benchmark('cifar10_c').runs('bn')}})"
    )
    assert "Lab.of" in str(planned(path).exception) and list(tmp_path.iterdir()) == [path]


def test_runs_that_change_with_each_execution_are_not_planned(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "# %%\nimport random\nfrom tta.runs import Lab\nlab = Lab.of('mine', globals())\n"
        "lab.records({'': lab.benchmark('cifar10_c').runs('tent', lr=random.random())})"
    )
    result = planned(path)
    assert "cannot be planned" in result.stderr and "runs to do" not in result.stdout


def test_planning_follows_a_tuning_as_far_as_its_records_go(lab, tmp_path):
    (path := tmp_path / "sweep.py").write_text(sweep_with_zerosiam(TABLE_5.parent))
    runs = Notebook(path, is_own=True).runs({"scale": "smoke", "results": lab.results})
    grid = [run for run in runs if run.method.name == "ZeroSiam"]
    assert len(grid) == 4 * 5 * 3 and not record_files(lab)  # settings, rates, corruptions


def test_tune_searches_lists_and_marks_the_result_as_tuned(lab):
    blur = lab.benchmark("cifar10_c").replace(corruptions=["gaussian_blur"], seeds=[0])
    best = lab.tune(blur, "aea", lr=[0.0, 0.03], sfea_weight=[1e4, 1.0], lcs_weight=0)
    tried = {
        (lr, weight): blur.runs("aea", lr=lr, sfea_weight=weight, lcs_weight=0)
        for lr in (0.0, 0.03)
        for weight in (1e4, 1.0)
    }
    scores = {key: record.accuracy for key, (record,) in lab.records(tried).items()}
    assert scores[best["lr"], best["sfea_weight"]] == max(scores.values()) > min(scores.values())
    assert blur.runs("aea", lcs_weight=0, **best)[0].method.tuned
    assert lab.tune(blur, "aea", lr=0.03, sfea_weight=[1e4, 1.0], lcs_weight=0).keys() == {
        "sfea_weight"
    }
    assert lab.tune(blur, "t3a", support_size=[1, 50]).keys() == {"support_size"}


def test_later_calls_reuse_the_workers_unless_the_environment_has_changed(monkeypatch):
    def process():
        with workers.reused_worker(1) as pool:
            return pool.submit(os.getpid).result()

    first, again = process(), process()
    monkeypatch.setenv("A_SETTING", "new")
    assert first == again != process()


def test_a_table_keeps_within_the_terminal(monkeypatch):
    lab = Lab(compute=False)
    rows = lab.records({name: lab.benchmark("cifar10_c").runs(name) for name in ("tent", "aea")})
    claim = report.Claim(1, "AEA beats TENT " * 6, report.margin(rows, "aea", "tent"), 1.0)
    monkeypatch.setenv("COLUMNS", "60")
    for table in (report.error_table(rows), report.verdicts("reduced", claim)):
        assert max(map(len, str(table).splitlines())) <= 60
        assert all(word in str(table) for cell in table.cells.iloc[0] for word in cell.split())


def test_a_caption_is_latex_only_if_the_caller_says_so():
    table, caption = report.Table(report.published("aea", 1), "50 % $x$"), r"$\lambda$ \cite{a}"
    assert caption in table.to_latex(caption=caption, caption_is_latex=True)
    assert caption not in table.to_latex(caption=caption)
    assert r"50 \% \$x\$" in table.to_latex(caption_is_latex=True)


@pytest.mark.slow
def test_a_copy_runs_and_overwrites_nothing(lab, tmp_path):
    (tmp_path / "beside.py").write_text("RATE = 0.02")
    row = "runs[dataset, 'Mine'] = cifar.runs('tent', lr=beside.RATE)"
    added = f"import beside\n{row}\n\n# %% [markdown]"
    head, tag, rest = TABLE_5.read_text().partition('tags=["runs"]')
    (copy := tmp_path / TABLE_5.name).write_text(
        head + tag + rest.replace("# %% [markdown]", added, 1)
    )
    ours, changed = reproduce(lab), reproduce(lab, "--option", "aea.lcs_weight=10")
    for words in (ours, changed, [str(copy) if word == ours[1] else word for word in ours]):
        result = run(words)
        assert result.returncode == 0, result.stderr
    assert "Mine" in result.stdout and len(list(lab.results.glob("notebooks/*.ipynb"))) == 3
    executed = jupytext.read(result.stdout.split()[-1])
    footer = executed.cells[-1].outputs[0].data["text/markdown"].splitlines()[-1]
    assert shlex.split(footer)[:3] == ["tta", "reproduce", str(copy)]


@pytest.mark.slow
def test_plain_papermill_shows_the_runs_progress(lab, tmp_path):
    jupytext.write(jupytext.read(TABLE_5), tmp_path / "page.ipynb")
    given = {"scale": "smoke", "results": lab.results, "compute": True, "corruptions": "fog"}
    words = [word for name, value in given.items() for word in ("-p", name, str(value))]
    command = [sys.executable, "-m", "papermill", "page.ipynb", "out.ipynb", *words]
    plain = {name: x for name, x in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    result = subprocess.run(command, cwd=tmp_path, env=plain, capture_output=True, text=True)
    assert result.returncode == 0 and "runs: 100%" in result.stderr
