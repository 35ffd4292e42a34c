"""The commands that fetch data, train models and rerun the book's notebooks.

Each imports what it needs when it runs, so that `--help` does not wait for PyTorch.
"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tta.errors import InputError, require_known
from tta.files import cache_dir

app = typer.Typer()

Scale = Annotated[str | None, Option(help="smoke, reduced (the default) or paper.")]
Data = Annotated[
    Path | None, Option("--data", help="The datasets' folder. Default: the user's cache.")
]
Results = Annotated[Path | None, Option(help="The folder of records and checkpoints.")]
Device = Annotated[str | None, Option(help="auto (the default), cpu, cuda, cuda:N or mps.")]
Precision = Annotated[str | None, Option(help="auto (the default), float32 or bfloat16.")]


@app.command("list")
def list_notebooks(scale: Scale = None, results: Results = None) -> None:
    """Show the notebooks, with their runs done and missing."""
    from tta.cli.plan import show_plan
    from tta.launch.lab import Lab
    from tta.launch.local import Local
    from tta.launch.notebooks import find_notebooks

    parameters = _given(scale=scale, results=results)
    plan, lab = {n.name: n.runs(parameters) for n in find_notebooks()}, Lab(**parameters)
    store = lab.workspace.store
    show_plan(plan, lambda run: not store.located(run), lab, Local())  # opening them all is slow


@app.command("data")
def install_data(
    name: Annotated[str, Argument(help="Such as cifar10. An unknown name lists them all.")],
    source: Annotated[Path | None, Option("--from", help="An archive or folder to import.")] = None,
    data: Data = None,
) -> None:
    """Download or import a dataset or a checkpoint, and verify it."""
    from tta.data.clean import INSTALLABLE, imported, install_clean
    from tta.data.released import RELEASED, install_released
    from tta.models.published import DOWNLOADABLE, install_checkpoint

    require_known("dataset", name, [*INSTALLABLE, *RELEASED, *DOWNLOADABLE])
    folder = (data or cache_dir()).expanduser().absolute()
    if source and not source.exists():
        raise InputError(f"There is nothing at {source}. Give --from an archive or a folder.")
    if name in DOWNLOADABLE:
        place = install_checkpoint(name, folder, source)
    elif name in RELEASED:
        install_released(name, folder, source)
        place = folder / name
    else:
        install_clean(name, folder, source)
        place = imported(name, folder)
    print(f"{name} is verified and in {place}")


@app.command()
def train(
    model: Annotated[str, Argument(help="A source model, such as resnet26_cifar10.")],
    data: Data = None,
    results: Results = None,
    device: Device = None,
    precision: Precision = None,
) -> None:
    """Train a source model. After an interruption, the same command continues."""
    from tta.launch.lab import Lab
    from tta.models.catalogue import MODELS
    from tta.models.checkpoints import load_checkpoint
    from tta.models.recipes import Recipe
    from tta.workers import keep_freed_memory

    recipes = {name: source for name, source in MODELS.items() if isinstance(source, Recipe)}
    require_known("model", model, recipes)
    lab = Lab(**_given(data=data, results=results, device=device, precision=precision))
    keep_freed_memory()
    path = lab.workspace.train_model(model, recipes[model])
    print(f"{path}: {load_checkpoint(path, recipes[model]).clean_error:.2f} % clean error")


@app.command(context_settings={"ignore_unknown_options": True})
def reproduce(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[NOTEBOOK]... [-p NAME VALUE]...",
            help="A notebook's path, or a unique prefix of one of the book's; none means all."
            " -p sets a parameter.",
        ),
    ] = None,
    scale: Scale = None,
    data: Data = None,
    results: Results = None,
    fresh: Annotated[bool, Option("--fresh", help="Recompute records that exist.")] = False,
    option: Annotated[
        list[str] | None,
        Option(help="A method's option: lr=0.01, or aea.lcs_weight=10. Repeat it."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only show what is done and missing.")
    ] = False,
    without: Annotated[
        str | None, Option(help="Methods to leave out, with commas. Their pages must wait.")
    ] = None,
    device: Device = None,
    precision: Precision = None,
    jobs: Annotated[
        int | None, Option(help="Local processes. Default: one per core, or up to 4 per GPU.")
    ] = None,
    slurm: Annotated[bool, Option("--slurm", help="Submit the runs as a job array.")] = False,
    partition: Annotated[str | None, Option(help="With --slurm.")] = None,
    time: Annotated[
        int | None, Option(min=1, help="With --slurm: minutes for each job (60).")
    ] = None,
    gpus: Annotated[int | None, Option(min=0, help="With --slurm: GPUs for each job (0).")] = None,
    cpus: Annotated[int | None, Option(min=1, help="With --slurm: cores for each job (1).")] = None,
    memory: Annotated[int | None, Option(min=1, help="With --slurm: GB for each job.")] = None,
    max_parallel: Annotated[
        int | None, Option(min=1, help="With --slurm: jobs at a time (16).")
    ] = None,
) -> None:
    """Compute the missing records of some notebooks, and execute them."""
    from tta.cli.reproduce import reproduce_notebooks

    flags = _given(
        scale=scale,
        data=data,
        results=results,
        device=device,
        precision=precision,
        jobs=jobs,
        method_options=option or None,
    )
    cluster = _given(
        partition=partition,
        minutes=time,
        gpus=gpus,
        cpus=cpus,
        memory=memory,
        max_parallel=max_parallel,
    )
    reproduce_notebooks(
        words or [], flags, cluster, slurm=slurm, without=without, fresh=fresh, dry_run=dry_run
    )


@app.command()
def check(device: Device = None) -> None:
    """Test whether this machine takes every method's stored steps. It needs no download."""
    from tta.check.machine import check_machine

    if not check_machine(device or "auto"):
        raise typer.Exit(1)


@app.command()
def benchmark(
    output: Annotated[
        Path | None, Option(help="Where to write. Default: results/benchmark.json.")
    ] = None,
    parts: Annotated[str, Option(help="Some of these, with commas.")] = "steps,methods,sweep",
    images: Annotated[int | None, Option(help="Images in each stream. Default: all.")] = None,
    rounds: Annotated[int, Option(min=1, help="Timed rounds; a small network gets more.")] = 3,
    scale: Scale = None,
    data: Data = None,
    results: Results = None,
    device: Device = None,
) -> None:
    """Time this library against the plain loop, and each method against TENT."""
    from tta.launch.lab import Lab
    from tta.report.speed import speed_tables
    from tta.speed.measure import measure

    lab = Lab(**_given(scale=scale, data=data, results=results, device=device, images=images))
    output = output or lab.workspace.results / "benchmark.json"
    measure(lab, parts.split(","), rounds, output)
    print(*speed_tables(output).values(), f"Written to {output}", sep="\n\n")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
