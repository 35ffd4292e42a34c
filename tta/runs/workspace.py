"""Where runs read and write, what they run on, and the source models that they find there."""

import functools
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch

from tta.data.clean import training_splits
from tta.data.shifts import Shift
from tta.errors import InputError
from tta.files import COMMITTED, exclusive, weight_hash
from tta.hardware import choose_device, choose_precision, exact_arithmetic
from tta.models.checkpoints import SourceModel, load_checkpoint, save_checkpoint
from tta.models.published import load_file, load_pretrained
from tta.models.recipes import OwnModel, Pretrained, Recipe
from tta.models.training import clean_error, train, untrained_model
from tta.runs.model_spec import ModelSpec
from tta.runs.record import environment
from tta.runs.store import Store, checkpoint_in


@dataclass(frozen=True)
class Workspace:
    results: Path
    data: Path
    device: str = "auto"
    precision: str = "auto"

    @property
    def store(self) -> Store:
        return Store(self.results, self.precision)

    @property
    def scratch(self) -> Path:
        """For work in progress. Deleting it loses no result."""
        return self.results / ".work"

    def data_for(self, shift: Shift) -> Path:
        """Where its images are kept. Those of a user's own folder go with the results."""
        return self.scratch / "images" if shift.folder else self.data

    def progress(self, key: str) -> Path:
        """Where an unfinished run keeps its state."""
        return self.scratch / "progress" / f"{key}.pt"

    def checkpoint(self, name: str) -> Path:
        """This folder's own checkpoint; failing that the committed one, if there is one."""
        own, committed = checkpoint_in(self.results, name), checkpoint_in(COMMITTED, name)
        return committed if committed.exists() and not own.exists() else own

    def needs_training(self, model: ModelSpec) -> bool:
        return isinstance(model.source, Recipe) and not self.checkpoint(model.name).exists()

    def load_model(self, model: ModelSpec) -> SourceModel:
        source = model.source
        if isinstance(source, Recipe):
            return load_checkpoint(self.checkpoint(model.name), source)
        if isinstance(source, Pretrained):
            return _pretrained(source)
        if not isinstance(source, OwnModel):
            return _from_file(model.name, self.data)
        if model.snapshot is None:
            raise InputError(f"A record does not hold the module {model.name}. Make the run anew.")
        return SourceModel(model.snapshot.load(), source.mean, source.std, source.weights)

    def weights_here(self, model: ModelSpec) -> str | None:
        """The hash of its weights, if a whole file of them is here."""
        try:
            if not isinstance(model.source, Recipe):
                return self.load_model(model).weights
            path = self.checkpoint(model.name)
            return weight_hash(safetensors.torch.load_file(path)) if path.exists() else None
        except (InputError, safetensors.SafetensorError):  # a run that needs it will say so
            return None

    def require_model(self, model: ModelSpec) -> None:
        """Raise now if it can be neither loaded nor trained."""
        if isinstance(recipe := model.source, Recipe) and self.needs_training(model):
            training_splits(recipe.dataset, recipe.domain, self.data)
            untrained_model(recipe, pretrained=True)
        else:
            self.load_model(model)

    def train_model(self, name: str, recipe: Recipe) -> Path:
        """Train into this folder, continuing any earlier attempt, unless that is already done."""
        path, state = checkpoint_in(self.results, name), self.scratch / f"{name}.state"
        device = choose_device(self.device)
        precision = choose_precision(self.precision, device, untrained_model(recipe))
        with exclusive(path), exclusive(state), exact_arithmetic():
            if not path.exists():
                examples, test = training_splits(recipe.dataset, recipe.domain, self.data)
                model = train(recipe, examples, state, device, precision)
                error = clean_error(model, recipe, test)
                save_checkpoint(path, model, recipe, error, environment(device, precision))
                state.unlink()
        return path


_pretrained = functools.lru_cache(maxsize=1)(load_pretrained)
_from_file = functools.lru_cache(maxsize=1)(load_file)
