"""Choose a method and its rate on half of the images, and check that choice on the other half."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tta.adapter.normalisation import normalisation
from tta.advice.trial import SOURCE, Contender, Trial, name_in, unique_label
from tta.errors import InputError, note
from tta.report.comparison import gain_interval
from tta.report.prose import signed
from tta.runs.tuning import Trials, best_rates, first_grid

# Statistics alone, a new head, the best on shuffled streams, and the one for awkward streams.
_ALWAYS_TRIED = ("bn", "t3a", "roid", "steady")
_FEWEST_IMAGES = 32


def tuned_scores(trial: Trial, given: dict[str, Contender], seeds: Sequence[int]) -> pd.DataFrame:
    """Each method at its best rate, on images that played no part in choosing it."""
    if len(trial.images) < _FEWEST_IMAGES:
        raise InputError(
            f"There are {len(trial.images)} labelled images, too few to choose on one half and "
            f"check on the other. Give at least {_FEWEST_IMAGES}, and better some hundreds."
        )
    to_choose, to_check = trial.images.halves()
    stream = trial.images.stream(to_choose, seeds[0])
    truth = trial.images.labels[np.concatenate(stream)]
    candidates, defaults = _candidates(trial, given, stream[0])
    accuracy: dict[str, float] = {}

    def accuracies(tried: dict[str, Contender]) -> list[float]:
        for label, answers in trial.answers(tried, stream, seeds[0], "tuning").items():
            accuracy[label] = 0 if answers.diverged else np.mean(answers.predicted == truth)
        return [accuracy[label] for label in tried]

    def at_rates(trials: Trials) -> dict[str, Contender]:
        return {
            f"{label}, lr={lr}": (candidates[label][0], {**candidates[label][1], "lr": lr})
            for label, lr in trials
        }

    chosen: dict[str, Contender] = {}
    for label, contender in candidates.items():  # one at a time, since each rate holds a model
        if label in defaults:
            first = {label: first_grid(defaults[label])}
            best = best_rates(first, lambda trials: accuracies(at_rates(trials)))
            chosen |= at_rates(list(best.items()))
        else:
            chosen[label] = contender
            accuracies({label: contender})
    winner = max(chosen, key=accuracy.__getitem__)  # Source comes first, and so wins a tie
    frame = trial.scores(chosen, to_check, seeds)
    frame.attrs["recommendation"] = _recommendation(trial, frame, winner, chosen[winner])
    return frame


def _candidates(
    trial: Trial, given: dict[str, Contender], first_batch: np.ndarray
) -> tuple[dict[str, Contender], dict[str, float]]:
    """The methods that can run here, and the default rates of those that need one chosen."""
    asked = [method for method, _ in given.values()]
    added: dict[str, Contender] = {
        unique_label(name, given): (name, {}) for name in _ALWAYS_TRIED if name not in asked
    }
    images = trial.images.batch(first_batch)
    candidates, defaults = {}, {}
    for label, (method, options) in (given | added).items():
        try:
            adapter = trial.adapter((method, options), seed=0)
            adapter(images)  # this settles its defaults
        except InputError as error:
            if method in asked:
                raise
            note(f"Not tried: {str(error).partition('. ')[0]}.")
            continue
        candidates[label] = method, options
        if "lr" in adapter.options and "lr" not in options:
            defaults[label] = adapter.options["lr"]
    return candidates, defaults


def _recommendation(trial: Trial, frame: pd.DataFrame, label: str, winner: Contender) -> str:
    """Only the first half's winner is judged, so that trying many methods cannot fake a gain."""
    if label in SOURCE:
        return "Do not adapt. On the first half of the images, no method beat the unadapted model."
    runs, best = frame[frame.method == label], f"The best on the first half of the images ({label})"
    if runs.diverged.any() or runs.collapsed.any():
        return f"Do not adapt. {best} collapsed or diverged on the second."
    gain, half_width = runs.gain.mean(), gain_interval(frame, label)
    found = f"{best} gains {signed(gain)} ± {half_width:.1f} points on the second"
    if gain - half_width <= 0:
        return f"Do not adapt. {found}, which shows no benefit."
    like_these = f"images like these, in this order and in batches of {trial.images.batch_size}"
    if trial.classes:
        like_these += " (logit k is then for the class `classes[k]`)"
    return f"Adapt. {found}. For {like_these}:\n\n    {_python(trial, winner)}"


def _python(trial: Trial, contender: Contender) -> str:
    method, options = contender
    settings = dict(options)
    if trial.classes:
        settings["classes"] = trial.classes
    if trial.precision != "float32":
        settings.setdefault("precision", trial.precision)
    used, assumed = trial.images.normalisation, normalisation(trial.model, None, None)
    for name in ("mean", "std"):  # a method that augments has to undo them
        if not (values := getattr(used, name)).allclose(getattr(assumed, name)):
            settings.setdefault(name, tuple(round(x, 4) for x in values.flatten().tolist()))
    arguments = [name_in(contender) if callable(method) else f'"{method}"']
    arguments += [f"{name}={value!r}" for name, value in settings.items()]
    return f"adapter = tta.adapt(model, {', '.join(arguments)})"
