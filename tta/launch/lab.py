"""A notebook's way to its records: the same code reads them for the book and computes them anew."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import PositiveInt, ValidationError

from tta.errors import InputError, explain, require_known
from tta.files import RESULTS, cache_dir
from tta.hardware import PRECISIONS, choose_device
from tta.launch.compute import compute
from tta.launch.local import Local
from tta.launch.notebooks import RecordsAwaited, current_plan, find_notebooks
from tta.launch.slurm import Slurm
from tta.models.published import published_if_here
from tta.runs.behaviour import check_records
from tta.runs.benchmark import Benchmark
from tta.runs.record import Record
from tta.runs.run import Frozen, Run
from tta.runs.scales import BENCHMARKS, BUDGETS, SCALES
from tta.runs.tuning import Contenders, Tuning, best_options, tuning
from tta.runs.workspace import Workspace

Label = TypeVar("Label")

_OVERRIDES = ("images", "batch_size", "corruptions", "severity", "seeds")
_ONE_BATCH = 64


class Lab(Frozen):
    """A scale, a results folder, and what to do about records that it lacks.

    None means the default: for the last five fields, what the scale says.
    """

    notebook: str | None = None
    notebook_path: str | None = None  # of one that is not the book's
    method_options: tuple[str, ...] = ()  # as in "aea.lcs_weight=10"
    scale: str = "reduced"
    results: Path | None = None
    data: Path | None = None
    compute: bool = True
    fresh: bool = False
    device: str = "auto"
    precision: str = "auto"
    jobs: PositiveInt | None = None
    slurm: Slurm | None = None  # as a dictionary of its fields
    images: int | None = None
    batch_size: int | None = None
    corruptions: tuple[str, ...] | None = None
    severity: int | None = None
    seeds: tuple[int, ...] | None = None

    def __init__(self, **values: Any) -> None:
        for name in values:
            require_known("parameter", name, Lab.model_fields)
        for name in ("corruptions", "seeds"):  # a command line gives "[1, 2]", "1,2" or 1
            if isinstance(values.get(name), str | int):
                values[name] = [
                    item.strip("\"' ") for item in str(values[name]).strip("[]").split(",")
                ]
        if isinstance(values.get("method_options"), str):
            values["method_options"] = values["method_options"].split()
        if isinstance(values.get("slurm"), Mapping):
            for name in values["slurm"]:
                require_known("SLURM setting", name, Slurm.__dataclass_fields__)
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise explain(error, "parameter") from None
        require_known("scale", self.scale, SCALES)
        require_known("precision", self.precision, PRECISIONS)

    @classmethod
    def of(cls, notebook: str, variables: Mapping[str, Any]) -> "Lab":
        """The lab that a notebook's parameters describe. Pass `globals()`."""
        given = {name: variables[name] for name in cls.model_fields if name in variables}
        return cls(**given | {"notebook": notebook})

    @property
    def workspace(self) -> Workspace:
        results = self.results or (RESULTS if self.scale == "reduced" else RESULTS / self.scale)
        results, data = (
            path.expanduser().absolute() for path in (results, self.data or cache_dir())
        )
        as_published = (self.scale, self.precision) == ("paper", "auto")
        precision = "float32" if as_published else self.precision
        return Workspace(results, data, self.device, precision)

    @property
    def timed_on(self) -> Literal["cpu", "cuda"]:
        """The kind of device for runs whose result is their time or memory.

        A lab that only reads takes `auto` as the CPU, so that the book is the same on any machine.
        """
        if self.device == "auto" and (self.compute or self.fresh):
            on_gpu = self.slurm.gpus if self.slurm else choose_device("auto").type == "cuda"
        else:
            on_gpu = self.device.startswith("cuda")
        return "cuda" if on_gpu else "cpu"

    @property
    def as_in_book(self) -> bool:
        """Whether its runs are those of the committed records."""
        return self.scale == "reduced" and not self.changed

    @property
    def changed(self) -> str | None:
        """In words, how its page departs from the book's at the same scale."""
        changes = [f"{name} = {json.dumps(value)}" for name, value in self._overrides().items()]
        own = [f"the notebook is {Path(self.notebook_path).name}"] if self.notebook_path else []
        return "; ".join([*own, *changes, *self.method_options]) or None

    @property
    def command(self) -> str:
        """The command that makes this notebook with these parameters."""
        words = ["tta", "reproduce", self.notebook_path or self.notebook or "NOTEBOOK"]
        for name in ("scale", "results", "data"):
            if getattr(self, name) != Lab.model_fields[name].default:
                words += [f"--{name}", str(getattr(self, name))]
        for name, value in self._overrides().items():
            words += ["-p", name, json.dumps(value)]
        for option in self.method_options:
            words += ["--option", option]
        return shlex.join(words)

    def benchmark(
        self,
        name: str,
        budget: str | None = None,
        *,
        images: int | None = None,
        corruptions: Sequence[str] | None = None,
    ) -> Benchmark:
        """A benchmark at this scale, or the part of it that a `budget` such as "sweep" allows.

        `images` and `corruptions` cut it down likewise. The `paper` scale has all of both.
        """
        require_known("benchmark", name, BENCHMARKS)
        require_known(f"scale for {name}", self.scale, BENCHMARKS[name])
        budgets = BUDGETS[self.scale]
        if budget:
            require_known("budget", budget, budgets)
        part = dict(budgets[budget]) if budget else {}
        if images and self.scale != "paper":
            part["images"] = images if self.scale == "reduced" else _ONE_BATCH
        if corruptions and self.scale != "paper":
            part["corruptions"] = corruptions
        whole = BENCHMARKS[name][self.scale]
        model = whole.model
        if self.scale == "paper":  # the other scales' records must not depend on what is installed
            model = published_if_here(model, self.workspace.data)
        page = {"method_options": self.method_options, "changed": self.notebook and self.changed}
        return whole.replace(
            model=model, name=name, budget=budget, **part | page | self._overrides()
        )

    def records(self, runs: Mapping[Label, Sequence[Run]]) -> dict[Label, list[Record]]:
        """The records of each labelled group of runs."""
        workspace, wanted = self.workspace, [run for group in runs.values() for run in group]
        if plan := current_plan.get():
            plan.runs += wanted
            plan.results.add(workspace.results)
            if not all(map(workspace.store.located, wanted)):
                raise RecordsAwaited
        elif self.compute or self.fresh:
            compute(wanted, workspace, self.slurm or Local(self.jobs), self.fresh)
        found = {run: record for run in wanted if (record := workspace.store.find(run))}
        if absent := [run for run in wanted if run not in found]:
            remedy = f"Run `{self.command}`" if self.notebook else "Pass compute=True"
            raise InputError(
                f"{len(absent)} of {len(wanted)} records are missing, among them {absent[0]}. "
                f"{remedy} to compute them."
            )
        if not plan and (self.compute or not self.notebook):  # else `reproduce` checks them
            check_records(found, workspace)
        return {
            label: [_as_asked(found[run], run) for run in group] for label, group in runs.items()
        }

    def runs_of(self, page: str) -> dict[Any, list[Run]]:
        """The `runs` of one of the book's pages, in this lab. So an experiment is stated once."""
        (notebook,) = find_notebooks([page])
        return notebook.stated_runs(dict(self))

    def tune(self, benchmark: Benchmark, method: Any, **options: Any) -> dict[str, Any]:
        """The method's best options, as in `{"lr": 0.003}`, to pass on to `benchmark.runs`.

        They are chosen on the held-out corruptions, with the benchmark's first seed and its kind
        of stream. The grid starts with five rates round the default, a factor of three apart, and
        grows for as long as the best is at an end. Any option that is given as a list is searched
        too, in every combination, and its best value is returned beside the rate.
        """
        return best_options(benchmark, method, options, self.records)

    def tuning(
        self,
        benchmark: Benchmark,
        contenders: Contenders,
        start: tuple[float, float] | None = None,
        *,
        refine: bool = False,
    ) -> Tuning:
        """As `tune`, for several methods, and with the records of their grids.

        Args:
            benchmark: if it has only held-out corruptions, those are used; if not, all three.
            contenders: a method and its options, for each label.
            start: the lowest and highest rate of everyone's first grid.
            refine: whether to try the rates halfway to the best one's neighbours too.
        """
        return tuning(benchmark, contenders, start, self.records, refine)

    def _overrides(self) -> dict[str, Any]:
        return {name: value for name in _OVERRIDES if (value := getattr(self, name)) is not None}


def _as_asked(record: Record, run: Run) -> Record:
    """A file cannot say how its rate was chosen, or its page changed; the run that asks can."""
    if not (run.method.tuned or run.changed):
        return record
    method = record.run.method.model_copy(update={"tuned": run.method.tuned})
    asked = record.run.model_copy(update={"method": method, "changed": run.changed})
    return record.model_copy(update={"run": asked})
