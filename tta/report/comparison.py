"""What `tta.compare` returns, as a table and as a figure."""

import math
from typing import Any

import pandas as pd

from tta.errors import InputError
from tta.report.figures import Figure, figure, panels, small_multiples
from tta.report.intervals import ORDER_FLOOR, ORDER_FLOOR_WITH_MEMORY, Uncertainty
from tta.report.prose import signed
from tta.report.published import title
from tta.report.table import INTERVAL, SEEDS, Measured, Table

# Frames have only one order.
_FLOORS = {"shuffled": ORDER_FLOOR, "by_class": ORDER_FLOOR_WITH_MEMORY, "by_name": 0.0}


def comparison_table(frame: pd.DataFrame) -> Table:
    """Each method's accuracy, its gain over the unadapted model, its time, and any trouble."""
    titles = _titles(frame)
    rows = {
        titles[name]: _row(runs, gain_interval(frame, name))
        for name, runs in frame.groupby("method", sort=False)
    }
    seeds = frame.seed.nunique()
    spread = f"An accuracy's ± is the standard deviation over {seeds} seeds, on the same images."
    notes = [
        frame.attrs.get("setting", ""),
        "Accuracy is online, and gain is over Source on the same stream.",
        "A gain's ± is its 95 % interval over the images and the seeds."
        if "error_over_images" in frame.attrs
        else "",
        spread if seeds > 1 else "One seed shows no spread.",
        "Seconds are for one pass, without loading.",
    ]
    if frame.collapsed.any():
        notes.append("Collapsed: the predictions fell onto far fewer classes than the labels have.")
    if frame.diverged.any():
        notes.append("Diverged: the logits stopped being finite; lower the learning rate.")
    return Table(pd.DataFrame(rows).T, " ".join(filter(None, notes)), title="The methods compared")


def gain_interval(frame: pd.DataFrame, method: str) -> float:
    """Half the width of the 95 % interval of a method's gain; NaN if the frame cannot tell."""
    gains = frame.gain[frame.method == method]
    if method not in (errors := frame.attrs.get("error_over_images", {})) or gains.isna().any():
        return math.nan
    over_images = Uncertainty(*errors[method])
    if len(gains) == 1:  # it shows no spread, so the book's least is assumed
        return math.hypot(1, _FLOORS[frame.attrs["order"]]) * over_images.half_width
    # The book pools the two variances. Where the seeds differ widely, that covers only 92 %.
    return math.hypot(over_images.half_width, Uncertainty(gains.sem(), len(gains) - 1).half_width)


def _titles(frame: pd.DataFrame) -> dict[str, str]:
    """A user's method may have the name that a built-in one is printed by."""
    names = frame.method.unique()
    titles = {name: _title(name) for name in names}
    taken = {text for name, text in titles.items() if text != name}
    return {
        n: f"{text} (yours)" if text == n and n in taken else text for n, text in titles.items()
    }


def _title(method: str) -> str:
    name, comma, options = method.partition(",")
    return title(name) + comma + options


def _row(runs: pd.DataFrame, interval: float) -> dict[str, Any]:
    def with_spread(mean: float, text: str, spread: float, kind: str) -> Measured | None:
        text = text if math.isnan(spread) else f"{text} ± {spread:.1f}"
        return None if runs.diverged.any() else Measured(mean, text, spread, kind)

    accuracy, gain = runs.accuracy.mean(), runs.gain.mean()
    troubles = [
        f"{trouble} in {runs[trouble].sum()} of {len(runs)}"
        for trouble in ("collapsed", "diverged")
        if runs[trouble].any()
    ]
    return {
        "Accuracy (%)": with_spread(accuracy, f"{accuracy:.1f}", runs.accuracy.std(), SEEDS),
        "Gain (points)": with_spread(gain, signed(gain), interval, INTERVAL),
        "Seconds": runs.seconds.mean(),
        "Flag": ", ".join(troubles) or "–",
    }


def comparison_figure(frame: pd.DataFrame) -> Figure:
    """Accuracy by batch, as a running mean over a fifth of the stream."""
    if not (curves := frame.attrs.get("batches")):
        raise InputError("This frame has no figures by batch. Pass what `tta.compare` returned.")
    parts = []
    for (method, seed), batches in curves.items():
        window = max(1, len(batches) // 5)
        recent = pd.DataFrame(batches).rolling(window, min_periods=1).sum()
        columns = {"batches": recent.index + 1, "accuracy": 100 * recent[0] / recent[1]}
        parts.append(pd.DataFrame(columns).assign(row=_titles(frame)[method], seed=seed))
    drawn = pd.concat(parts)
    methods = drawn.row.nunique()
    across = min(methods, 4)
    shape: dict[str, Any] = {"sharex": True, "sharey": True, "squeeze": False}
    axes = panels(across, math.ceil(methods / across), height=2.4, **shape)
    small_multiples(axes, drawn, "batches", "accuracy")
    axes[0, 0].xaxis.get_major_locator().set_params(integer=True)
    over = f"the last {window} batches" if window > 1 else "each batch"
    description = (
        f"Online accuracy over {over}; a band is ± 1 standard deviation over seeds. "
        "The pale lines are the other panels' means."
    )
    return figure(axes, description, frame.attrs["setting"])
