"""Finding out what a notebook asks for, by executing its cells with a lab that computes nothing."""

import ast
import contextlib
import io
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tta.runs.run import Run


@dataclass
class Plan:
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


def execute_cell(source: str, path: Path, variables: dict[str, Any]) -> None:
    """A statement at a time, as a kernel does, so that a user's method gets the same bytecode."""
    try:
        statements = ast.parse(source).body
    except SyntaxError:  # perhaps a magic or a shell command, which only the kernel needs
        lines = [line for line in source.splitlines() if not line.startswith(("%", "!"))]
        statements = ast.parse("\n".join(lines)).body
    for statement in statements:
        exec(compile(ast.Module([statement], []), path, "exec"), variables)
