"""The work of `tta reproduce`: compute the records of some notebooks, then execute them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat
import yaml

from tta.adapter.registry import METHODS
from tta.cli.plan import show_plan
from tta.errors import InputError, note, require_known
from tta.files import atomic_write, short_hash
from tta.launch.compute import compute, missing
from tta.launch.lab import Lab
from tta.launch.local import Local
from tta.launch.notebooks import Notebook, find_notebooks
from tta.launch.slurm import Slurm
from tta.methods.options import in_turn
from tta.report.exhibits import exhibits
from tta.runs.behaviour import check_records
from tta.runs.run import Run


def reproduce_notebooks(
    words: list[str],
    flags: dict[str, Any],
    cluster: dict[str, Any],
    *,
    slurm: bool,
    without: str | None,
    fresh: bool,
    dry_run: bool,
) -> None:
    """`flags` and `cluster` hold the settings of a `Lab` and of `Slurm` that the user gave."""
    prefixes, parameters = _split(words)
    notebooks = find_notebooks(prefixes)
    declared = dict.fromkeys(name for notebook in notebooks for name in notebook.parameters)
    options = {name for method in METHODS.values() for name in method.Options.model_fields}
    for name in [name for name in parameters if name not in declared]:
        if name in options or "." in name:  # -p lr 0.01 can only mean --option lr=0.01
            given = [*flags.get("method_options", ()), f"{name}={parameters.pop(name)}"]
            flags = flags | {"method_options": given}
        elif not (name in Lab.model_fields and any(notebook.is_own for notebook in notebooks)):
            require_known("parameter", name, declared)
    for name in flags.keys() & parameters.keys():
        if str(flags[name]) != str(parameters[name]):
            raise InputError(f"--{name} {flags[name]} contradicts -p {name}. Give only one.")
    parameters |= flags
    for name in {"data", "results"} & parameters.keys():  # notebooks run in another directory
        parameters[name] = str(Path(parameters[name]).expanduser().absolute())
    if cluster and not slurm:
        raise InputError(
            "--partition, --time, --gpus, --cpus, --memory and --max-parallel need --slurm. Add it."
        )
    left_out = [name.strip() for name in without.split(",")] if without else []
    for name in left_out:
        require_known("method", name, [*METHODS, "shot_offline"])
    if slurm and (jobs := flags.get("jobs")):
        note(f"Warning: --jobs {jobs} has no effect with --slurm, which takes --max-parallel.")

    # The book's pages share one lab. A user's may have other defaults, such as its scale.
    of_the_book = [notebook for notebook in notebooks if not notebook.is_own]
    for group in filter(None, [of_the_book, *([n] for n in notebooks if n.is_own)]):
        defaults = group[0].parameters | {"compute": True} if group[0].is_own else {}
        lab = Lab.of("", defaults | parameters)
        lab = lab.model_copy(update={"fresh": fresh or lab.fresh})
        launcher = Slurm(**cluster) if slurm else Local(lab.jobs)
        _reproduce(group, dict(parameters), lab, launcher, left_out, dry_run)


def _reproduce(
    notebooks: list[Notebook],
    parameters: dict[str, Any],
    lab: Lab,
    launcher: Local | Slurm,
    left_out: list[str],
    dry_run: bool,
) -> None:
    where = lab.model_copy(update={"slurm": launcher}) if isinstance(launcher, Slurm) else lab
    if lab.device == "auto" and where.timed_on == "cuda":  # a page that only reads cannot tell
        parameters["device"] = "cuda"
    store = lab.workspace.store

    def runs_of(notebook: Notebook) -> list[Run]:
        plan = notebook.plan(parameters)
        if plan.results - {lab.workspace.results}:
            raise InputError(
                f"{notebook.name} makes a lab that this command cannot steer. Write "
                f'`lab = Lab.of("{notebook.name}", globals())`, with its settings in a cell tagged '
                "`parameters`."
            )
        runs = [run for run in plan.runs if run.method.name not in left_out]
        if notebook.is_own and (changing := set(runs) - set(notebook.runs(parameters))):
            note(
                f"{len(changing)} runs differ each time that {notebook.name} is executed, as with "
                "an unseeded layer. They cannot be planned, and are left to the notebook itself."
            )
            return [run for run in runs if run not in changing]
        return runs

    plan = {notebook.name: runs_of(notebook) for notebook in notebooks}
    wanted = [run for runs in plan.values() for run in runs]
    _require_effect(lab.method_options, wanted)
    if not lab.fresh:
        check_records({run: r for run in wanted if (r := store.find(run))}, lab.workspace)
    if dry_run:
        show_plan(plan, lambda run: lab.fresh or not store.find(run), lab, launcher)
        return
    done: set[Run] = set()
    # A page may choose further runs from its first results, as when it tunes a learning rate.
    while lab.compute and wanted:
        compute(wanted, lab.workspace, launcher, lab.fresh)
        done.update(wanted)
        wanted = [run for notebook in notebooks for run in runs_of(notebook) if run not in done]
    for notebook in notebooks:
        if left_out and (absent := missing(notebook.runs(parameters), lab.workspace)):
            note(
                f"{notebook.name} is not executed: it needs {len(absent)} runs that were left out."
            )
            continue
        # A user's notebook may ask for more after its cell of runs.
        reading = {"compute": notebook.is_own and lab.compute, "fresh": False}
        _execute(notebook, parameters | reading, lab)


def _require_effect(flags: Sequence[str], runs: list[Run]) -> None:
    for whose, name, value in in_turn(flags):
        methods = [run.method for run in runs if whose in ("", run.method.name.lower())]
        if whose:
            require_known("method in --option", whose, {run.method.name.lower() for run in runs})
        require_known("option", name, {"protocol", *(n for m in methods for n in m.options)})
        values = (m.protocol if name == "protocol" else m.options.get(name) for m in methods)
        if (list(value) if isinstance(value, tuple) else value) not in values:
            raise InputError(
                f"--option {name}={value} changes nothing, since each row sets its own {name}. "
                "Edit a copy of the notebook, and give its path."
            )


def _split(words: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Notebook names, and the pairs after each -p, which typer has no option type for."""
    prefixes, parameters, rest = [], {}, iter(words)
    for word in rest:
        if word == "-p":
            name, value = next(rest, None), next(rest, None)
            if name is None or value is None:
                raise InputError("-p needs a name and a value, as in `-p batch_size 32`.")
            if name in parameters:
                raise InputError(f"-p {name} comes twice. Give it once; a list is '[1, 2]'.")
            try:
                parameters[name] = value if name in ("data", "results") else yaml.safe_load(value)
            except yaml.YAMLError:
                raise InputError(
                    f"Cannot read -p {name} {value!r}. Write a list as '[1, 2]'."
                ) from None
        elif word.startswith("-"):
            raise InputError(f"Unknown option {word}. `tta reproduce --help` lists them.")
        else:
            prefixes.append(word)
    return prefixes, parameters


def _execute(notebook: Notebook, parameters: dict[str, Any], lab: Lab) -> None:
    own = {name: x for name, x in parameters.items() if name not in Lab.model_fields}
    setting = (lab.changed, own, notebook.path.resolve() if notebook.is_own else None)
    mark = f"-{short_hash(repr(setting))[:8]}" if any(setting) else ""  # so that it overwrites none
    output = lab.workspace.results / "notebooks" / f"{notebook.name}{mark}.ipynb"
    executed = notebook.execute(parameters)
    with atomic_write(output) as file:
        file.write(nbformat.writes(executed).encode())
    outputs = [out for cell in executed.cells for out in cell.get("outputs", ())]
    for shown in (out.get("data", {}) for out in outputs):
        if shown.get("text/html", "").startswith(
            ('<div class="tta-table', '<div class="tta-verdicts')
        ):
            print(shown["text/plain"], end="\n\n")
    for exhibit in exhibits(executed, output.stem):
        for name, content in exhibit.files.items():
            with atomic_write(output.with_name(name)) as file:
                file.write(content)
            print(f"A {exhibit.kind} is in {output.with_name(name)}")
    print(f"The executed notebook is {output}")
