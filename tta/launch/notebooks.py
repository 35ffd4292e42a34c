"""The notebooks as files: finding one, asking what it needs, and executing it with papermill."""

import ast
import contextlib
import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tta.errors import InputError, require_known
from tta.files import NOTEBOOKS, PROJECT, atomic_write
from tta.runs.run import Run


@dataclass(frozen=True)
class Notebook:
    path: Path

    @property
    def name(self) -> str:
        return self.path.stem

    def read(self) -> Any:
        import jupytext

        return jupytext.read(self.path)

    @cached_property
    def _code(self) -> list[Any]:
        return [cell for cell in self.read().cells if cell.cell_type == "code"]

    @cached_property
    def parameters(self) -> list[str]:
        variables: dict[str, Any] = {}
        for cell in self._code:
            if "parameters" in cell.metadata.get("tags", ()):
                exec(cell.source, {}, variables)
        return list(variables)

    def runs(self, parameters: Mapping[str, Any]) -> list[Run]:
        """What its `runs` and `gate_runs` hold after the cell tagged `runs`. No kernel starts."""
        if not any("runs" in cell.metadata.get("tags", ()) for cell in self._code):
            return []
        variables: dict[str, Any] = {"__name__": "__main__"}
        for cell in self._code:
            if "demonstration" in cell.metadata.get("tags", ()):
                continue
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    exec(compile(cell.source, self.path, "exec"), variables)
            except InputError:
                raise
            except Exception as error:
                raise self._failure(type(error).__name__, str(error), cell.source) from error
            if "parameters" in cell.metadata.get("tags", ()):
                variables |= self._own(parameters)
            if "runs" in cell.metadata.get("tags", ()):
                break
        groups = [*variables["runs"].values(), *variables.get("gate_runs", {}).values()]
        return list(dict.fromkeys(run for group in groups for run in group))

    def execute(
        self,
        parameters: Mapping[str, Any],
        output: Path,
        public: bool = False,
        kernel_manager: type | None = None,
    ) -> Any:
        """Run it in this Python and write the result to `output`; if `public`, without warnings."""
        import nbformat
        import papermill

        try:
            executed = papermill.execute_notebook(
                self.read(),
                None,
                self._own(parameters),
                kernel_name="python3",
                language="python",
                resources={"metadata": {"path": str(PROJECT)}},  # `cwd` would move this process
                progress_bar=False,
                kernel_manager_class=kernel_manager or this_python(),
                extra_arguments=["--IPKernelApp.log_level=CRITICAL"],  # it logs its own shutdown
            )
        except papermill.PapermillExecutionError as error:
            raise self._failure(error.ename, error.evalue, error.source) from error
        if public:  # both hold local paths
            executed.metadata.pop("papermill", None)
            for cell in (cell for cell in executed.cells if cell.cell_type == "code"):
                cell.outputs = [shown for shown in cell.outputs if shown.get("name") != "stderr"]
        with atomic_write(output) as file:
            file.write(nbformat.writes(executed).encode())
        return executed

    def _own(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        own = {name: value for name, value in parameters.items() if name in self.parameters}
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
            f"Mend it, then run `tta reproduce {self.name}`."
        )


def find_notebooks(prefixes: list[str] | None = None, folder: Path = NOTEBOOKS) -> list[Notebook]:
    """Those that the prefixes name, each of which must fit one only; with no prefix, all."""
    paths = {path.stem: path for path in sorted(folder.glob("[!._]*.py"))}
    for given in map(Path, prefixes or ()):
        if given.is_file() and not any(given.samefile(path) for path in paths.values()):
            raise InputError(
                f"{str(given)!r} is not one of the book's notebooks. Execute it with "
                "`jupytext --to ipynb` and `papermill`."
            )
    names = []
    for prefix in (Path(given).name.removesuffix(".py") for given in prefixes or paths):
        matches = (
            [prefix] if prefix in paths else [name for name in paths if name.startswith(prefix)]
        )
        if len(matches) > 1:
            raise InputError(
                f"{prefix!r} fits several notebooks. Choose from: {', '.join(matches)}."
            )
        names += matches or [prefix]
        require_known("notebook", names[-1], paths)
    return [Notebook(paths[name]) for name in dict.fromkeys(names)]


def this_python() -> type:
    """A manager of kernels that run in this interpreter."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    class ThisPython(AsyncKernelManager):
        # With no folder of registered kernels to search, "python3" is the running interpreter.
        def __init__(self, **kwargs: Any) -> None:
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **kwargs)

    return ThisPython
