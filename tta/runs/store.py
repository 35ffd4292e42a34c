"""The records of a results folder: one JSON file for each run, named by its key."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from tta.errors import InputError
from tta.files import COMMITTED, atomic_write
from tta.runs.record import FORMAT, Record
from tta.runs.run import Run


@dataclass(frozen=True)
class Store:
    """It writes to `results` alone, and reads a committed record where it has none of its own."""

    results: Path
    precision: str = "auto"

    def path(self, run: Run) -> Path:
        return self.results / "records" / f"{run.key}.json"

    def located(self, run: Run) -> Path | None:
        """The file that `find` reads."""
        own = self.path(run)
        committed = COMMITTED / "records" / own.name
        if own.exists():
            return own if self._has_the_precision(own) else None
        if not committed.exists() or checkpoint_in(self.results, run.model.name).exists():
            return None  # with weights of its own, a folder needs records of its own
        return committed if self._has_the_precision(committed) else None

    def require_room_for(self, run: Run) -> None:
        """A folder has one record for each run, and only `fresh` may replace it."""
        if (own := self.path(run)).exists() and not self._has_the_precision(own):
            raise InputError(
                f"{self.results} holds records in {read_record(own).provenance.precision}, among "
                f"them that of {run}. For {self.precision}, give another results folder; or "
                "replace them with fresh=True (--fresh)."
            )

    def _has_the_precision(self, path: Path) -> bool:
        return self.precision == "auto" or self.precision == read_record(path).provenance.precision

    def find(self, run: Run) -> Record | None:
        path = self.located(run)
        return read_record(path) if path else None

    def save(self, record: Record) -> None:
        with atomic_write(self.path(record.run)) as file:
            file.write(record.model_dump_json(exclude_none=True).encode() + b"\n")

    def readable(self) -> Iterator[Record]:
        for path in sorted(self.results.glob("records/*.json")):
            with suppress(InputError):  # reported by whatever needs that record
                yield read_record(path)


def checkpoint_in(results: Path, name: str) -> Path:
    return results / "checkpoints" / f"{name}.safetensors"


def read_record(path: Path) -> Record:
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format"])
        record = Record.model_validate(content) if version <= FORMAT else None
    except (ValueError, KeyError, TypeError) as error:
        cause = (
            error.errors()[0]["msg"] if isinstance(error, ValidationError) else "not a whole record"
        )
        raise _damaged(path, cause) from error
    if record is None:
        raise InputError(f"The record {path} has format {version}. Upgrade energy-tta to read it.")
    if record.run.key != path.stem:
        raise _damaged(path, "it describes another run")
    return record


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"The record {path} is damaged ({cause}). Restore it from git, or delete it and "
        "`tta reproduce` will compute it again."
    )
