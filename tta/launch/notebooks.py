"""The notebooks as files: finding one, asking what it needs, and executing it with papermill."""

import ast
import contextlib
import io
import logging
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from tta.errors import InputError, require_known
from tta.files import NOTEBOOKS, PROJECT
from tta.runs.run import Run


@dataclass
class Plan:
    """What a notebook asks for, when its cells are executed with a lab that computes nothing."""

    runs: list[Run] = field(default_factory=list)
    results: set[Path] = field(default_factory=set)  # the folders in which they were asked for


class RecordsAwaited(BaseException):
    """The cells can go no further until some records exist. No `except Exception` may hide it."""


current_plan: ContextVar[Plan | None] = ContextVar("plan", default=None)


@contextlib.contextmanager
def planning() -> Iterator[Plan]:
    token = current_plan.set(plan := Plan())
    try:
        with contextlib.suppress(RecordsAwaited), contextlib.redirect_stdout(io.StringIO()):
            yield plan
    finally:
        current_plan.reset(token)


def _statements(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(source).body
    except SyntaxError:  # perhaps a magic or a shell command, which only the kernel needs
        lines = [line for line in source.splitlines() if not line.startswith(("%", "!"))]
        return ast.parse("\n".join(lines)).body


@dataclass(frozen=True)
class Notebook:
    path: Path
    is_own: bool = False  # a user's, and not the book's

    @property
    def name(self) -> str:
        return self.path.stem

    def read(self) -> Any:
        import jupytext

        try:
            return jupytext.read(self.path)
        except Exception as error:
            raise InputError(
                f"{str(self.path)!r} is not a notebook ({str(error)[:200]}). Give an .ipynb file, "
                "or a Python file whose cells start with `# %%`."
            ) from error

    @cached_property
    def _code(self) -> list[Any]:
        return [cell for cell in self.read().cells if cell.cell_type == "code"]

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """With their defaults."""
        variables: dict[str, Any] = {}
        for cell in self._code:
            if "parameters" in cell.metadata.get("tags", ()):
                self._execute(cell.source, variables)
        return {name: value for name, value in variables.items() if name != "__builtins__"}

    def runs(self, parameters: Mapping[str, Any]) -> list[Run]:
        return self.plan(parameters).runs

    def plan(self, parameters: Mapping[str, Any]) -> Plan:
        """Its runs, as far as they can be known from the records that exist. No kernel starts.

        They are in `runs` and `gate_runs` after the cell tagged `runs`, or were asked for on the
        way there. A user's notebook that has no such cell is followed to its end.
        """
        if not (self.is_own or self._states_runs):
            return Plan()
        if self.is_own and str(self.path.absolute().parent) not in sys.path:
            sys.path.insert(0, str(self.path.absolute().parent))  # for the modules beside it
        variables: dict[str, Any] = {}
        with planning() as plan:
            self._execute_up_to_runs(self._own(parameters), variables)
        stated = (variables.get(name, {}) for name in ("runs", "gate_runs"))
        if self._states_runs:
            plan.runs += [run for rows in stated for row in rows.values() for run in row]
        return Plan(list(dict.fromkeys(plan.runs)), plan.results)

    def stated_runs(self, parameters: Mapping[str, Any]) -> dict[Any, list[Run]]:
        variables: dict[str, Any] = {}
        if self._states_runs:
            self._execute_up_to_runs(parameters, variables)
        return variables.get("runs", {})

    @cached_property
    def _states_runs(self) -> bool:
        return any("runs" in cell.metadata.get("tags", ()) for cell in self._code)

    def _execute_up_to_runs(self, parameters: Mapping[str, Any], variables: dict[str, Any]) -> None:
        variables |= {"__name__": "__main__", "display": print, **parameters}
        for cell in self._code:
            tags = cell.metadata.get("tags", ())
            if "demonstration" not in tags:
                self._execute(cell.source, variables)
            if "parameters" in tags:
                variables |= parameters
            if "runs" in tags:
                break

    def _execute(self, source: str, variables: dict[str, Any]) -> None:
        """A kernel compiles each statement alone. So do we, so that a method gets the same hash."""
        try:
            for statement in _statements(source):
                exec(compile(ast.Module([statement], []), self.path, "exec"), variables)
        except InputError:
            raise
        except Exception as error:
            raise self._failure(type(error).__name__, str(error), source) from error

    def execute(self, parameters: Mapping[str, Any], kernel_manager: type | None = None) -> Any:
        """The notebook with its outputs, from a kernel in this Python."""
        import papermill

        logging.getLogger("papermill").addFilter(_is_news)
        folder = Path.cwd() if self.is_own else PROJECT
        start = ["--IPKernelApp.log_level=CRITICAL"]  # it logs its own shutdown
        if self.is_own:
            beside = str(self.path.absolute().parent)
            start.append(f"--IPKernelApp.exec_lines=import sys; sys.path.insert(0, {beside!r})")
        if width := shutil.get_terminal_size(fallback=(0, 0)).columns:
            start.append(f"--IPKernelApp.exec_lines=import os; os.environ['COLUMNS'] = '{width}'")
        try:
            return papermill.execute_notebook(
                self.read(),
                None,
                self._own(parameters),
                kernel_name="python3",
                language="python",
                resources={"metadata": {"path": str(folder)}},  # `cwd` would move this process
                progress_bar=False,
                kernel_manager_class=kernel_manager or this_python(),
                extra_arguments=start,
            )
        except papermill.PapermillExecutionError as error:
            raise self._failure(error.ename, error.evalue, error.source) from error

    def _own(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """A page of the book takes those that it declares, and the options of its methods."""
        takes = parameters if self.is_own else [*self.parameters, "method_options"]
        own = {name: value for name, value in parameters.items() if name in takes}
        if self.is_own:
            own["notebook_path"] = str(self.path)
        for name in own.keys() & self._read_by_parameters:
            raise InputError(
                f"{self.name}: its parameters cell computes something from {name}, which would "
                f"keep the old value when {name} is set. Move that line to the next cell."
            )
        return own

    @cached_property
    def _read_by_parameters(self) -> set[str]:
        """Papermill sets parameters only after that whole cell has run."""
        cells = (c for c in self._code if "parameters" in c.metadata.get("tags", ()))
        nodes = (node for cell in cells for node in ast.walk(ast.parse(cell.source)))
        return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}

    def _failure(self, kind: str, message: str, cell: str) -> InputError:
        if kind in ("InputError", "RunsFailed"):
            return InputError(f"{self.name}: {message}")
        start = cell.strip().splitlines()[0]
        return InputError(
            f"{self.name}: {kind}: {message}\nIn the cell that starts `{start}`. "
            f"Mend it, then run `tta reproduce {self.path if self.is_own else self.name}`."
        )


def _is_news(entry: logging.LogRecord) -> bool:
    """`Lab.of` reads some parameters that no page declares, and the user's have been checked."""
    return not entry.getMessage().startswith("Passed unknown parameter")


def find_notebooks(prefixes: list[str] | None = None, folder: Path = NOTEBOOKS) -> list[Notebook]:
    """Each word is a notebook's path, or a prefix that fits one of the book's. None means all."""
    paths = {path.stem: path for path in sorted(folder.glob("[!._]*.py"))}
    found = []
    for word in prefixes or paths:
        given = Path(word).expanduser()
        if given.is_file() and not any(given.samefile(path) for path in paths.values()):
            found.append(Notebook(given, is_own=True))
            continue
        is_the_books = given.parent.name in ("", "notebooks") and given.suffix != ".ipynb"
        if not (given.is_file() or is_the_books):
            raise InputError(
                f"There is no notebook {word!r}. Give its path, or a name from `tta list`."
            )
        prefix = given.name.removesuffix(".py")
        matches = (
            [prefix] if prefix in paths else [name for name in paths if name.startswith(prefix)]
        )
        if len(matches) > 1:
            raise InputError(
                f"{prefix!r} fits several notebooks. Choose from: {', '.join(matches)}."
            )
        require_known("notebook", name := (matches or [prefix])[0], paths)
        found.append(Notebook(paths[name]))
    return list(dict.fromkeys(found))


def this_python() -> type:
    """A manager of kernels that run in this interpreter."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    class ThisPython(AsyncKernelManager):
        # With no folder of registered kernels to search, "python3" is the running interpreter.
        def __init__(self, **kwargs: Any) -> None:
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **kwargs)

    return ThisPython
