"""Figures in one style, with one colour for each method."""

import base64
import html
import io
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tta.errors import InputError, require_known
from tta.files import atomic_write
from tta.report.exhibits import attached, caption_html
from tta.report.frames import whole_mean

# Okabe and Ito's palette, then Paul Tol's muted one: both are made for colour-blind readers.
_COLOURS = {
    "Source": "#000000",
    "BN": "#777777",
    "TENT": "#0072B2",
    "EM + SFEA": "#E69F00",
    "AEA": "#D55E00",
    "Oracle": "#009E73",
    "SHOT": "#CC79A7",
    "SAR": "#56B4E9",
    "ReTTA": "#882255",
    "DeYO": "#117733",
    "EATA": "#999933",
    "TEA": "#332288",
    "TTT": "#44AA99",
    "ROID": "#AA4499",
    "CMF": "#CC6677",
    "steady": "#225555",
    "clean": "#BBBBBB",  # for images, where no method is meant
    "corrupted": "#DDCC77",
}
_OTHERS = ("#661100", "#6699CC", "#997700", "#88CCEE")
_PALE = "#D8D8D8"
_HAS_BANDS = "bands"  # marks a panel, so that the caption can say what they are

_REAL_FONTS: Any = {"pdf.fonttype": 42, "svg.fonttype": "none"}  # journals refuse Type 3 fonts

_AXES = {
    "batches": "Batches seen",
    "seconds": "Time spent adapting (s)",
    "accuracy": "Accuracy (%)",
    "error": "Error (%)",
    "energy": "Energy (nats)",
    "entropy": "Entropy (nats)",
    "gap": "Energy gap (nats)",
    "distance": "Distance between class means",
    "silhouette": "Silhouette (−1 to 1)",
}


@dataclass(frozen=True, repr=False)
class Figure:
    """A PNG under a caption. It displays itself in a notebook."""

    png: bytes
    description: str  # also the image's alt text
    setting: str = ""
    drawn: Any = field(default=None, compare=False)  # Matplotlib's figure

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as PDF, SVG or PNG, by the name's ending. In PDF and SVG, text stays text."""
        kind = Path(path).suffix.lower()[1:]
        require_known(
            "kind of figure file", kind, ("pdf", "svg", "png") if self.drawn else ("png",)
        )
        with atomic_write(Path(path)) as file:
            file.write(self.png if kind == "png" else self._as_vectors(kind))

    def _as_vectors(self, kind: str) -> bytes:
        import matplotlib

        with matplotlib.rc_context(_REAL_FONTS):
            self.drawn.savefig(file := io.BytesIO(), format=kind)
        return file.getvalue()

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        png = base64.b64encode(self.png).decode()
        page = (
            '<div class="tta-figure tex2jax_ignore mathjax_ignore">'
            f'<img src="data:image/png;base64,{png}" alt="{html.escape(self.description)}">'
            f"{caption_html(self.description, self.setting)}</div>"
        )
        files = attached(pdf=self._as_vectors("pdf")) if self.drawn else {}
        return {"text/html": page, "image/png": png, "text/plain": repr(self)}, files

    def __repr__(self) -> str:
        return textwrap.fill(f"{self.description} {self.setting}", 100)


def colour(label: str) -> str:
    """A method's colour. A variant, labelled as in "AEA, hinge" or "SAR*", shares it."""
    return _COLOURS.get(label.split(",")[0].rstrip("*"), _OTHERS[0])


def panels(columns: int = 1, rows: int = 1, height: float = 3.0, **options: Any) -> Any:
    """Axes as `plt.subplots` gives them, on a figure as wide as the page."""
    import matplotlib.figure
    import seaborn

    seaborn.set_theme("paper", "ticks", rc={"axes.spines.top": False, "axes.spines.right": False})
    size = (7.2 if columns > 1 else 5.4, height * rows)
    return matplotlib.figure.Figure(size, layout="constrained").subplots(rows, columns, **options)


def figure(axes: Any, description: str, setting: str = "") -> Figure:
    """Finish what `panels` began. The panels' legends become one, above them."""
    drawn = (axes.flat[0] if hasattr(axes, "flat") else axes).figure
    entries: dict[str, Any] = {}
    for panel in drawn.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
        if legend := panel.get_legend():
            legend.remove()
    if entries:
        _add_legend(drawn, entries)
    if any(panel.get_gid() == _HAS_BANDS for panel in drawn.axes):
        description += " A band is ± 1 standard deviation over seeds."
    drawn.savefig(file := io.BytesIO(), format="png", dpi=170)
    return Figure(file.getvalue(), description, setting, drawn)


def _add_legend(drawn: Any, entries: Mapping[str, Any]) -> None:
    """With as many columns as fit the figure's width."""
    plain = [label.replace("$", r"\$") for label in entries]  # a user's label is not maths
    for columns in range(6 if len(drawn.axes) > 1 else 4, 0, -1):
        legend = drawn.legend(
            entries.values(), plain, loc="outside upper center", ncols=columns, frameon=False
        )
        if columns == 1 or legend.get_window_extent().width <= drawn.bbox.width:
            break
        legend.remove()
    for handle in legend.legend_handles:
        if hasattr(handle, "set_sizes"):  # a scatter's dots are too small to show a colour
            handle.set_sizes([30])


def lines(axes: Any, frame: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """A line for each `row` of the frame: the mean over corruptions, ± 1 deviation over seeds.

    A row with one value of `x` does not change, and is drawn as a level.
    """
    import seaborn

    spare = iter(_OTHERS * frame.row.nunique())
    for label, part in frame.groupby("row", sort=False):
        hue = colour(label) if colour(label) not in _OTHERS else next(spare)
        by_seed = part.groupby([x, "seed"], dropna=False)[y].agg(whole_mean).reset_index()
        if part[x].nunique(dropna=False) == 1:
            axes.axhline(by_seed[y].mean(), color=hue, linestyle=":", label=label)
        else:
            look: Mapping[str, Any] = {"linestyle": "--" if "," in label else "-"} | style
            if part.seed.nunique() > 1:
                axes.set_gid(_HAS_BANDS)
            band = {"errorbar": "sd", "err_kws": {"linewidth": 0}}
            seaborn.lineplot(by_seed, x=x, y=y, color=hue, label=label, ax=axes, **band, **look)
    axes.set(xlabel=_AXES.get(x, x), ylabel=_AXES.get(y, y))


def small_multiples(axes: Any, frame: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """As `lines`, with a panel for each `row`, so that none hides another.

    The other rows are pale lines behind it. Panels that are left over are hidden.
    """
    by_row, grid = frame.groupby("row", sort=False), np.atleast_2d(axes)
    if len(by_row) > grid.size:
        raise InputError(f"There are {len(by_row)} rows and {grid.size} panels. Give one for each.")
    means = [part.groupby(x)[y].mean() for _, part in by_row]
    for panel, (label, part) in zip(grid.flat, by_row, strict=False):
        for mean in means:
            panel.plot(mean.index, mean.to_numpy(), color=_PALE, linewidth=0.7, zorder=0)
        lines(panel, part, x, y, **style)
        panel.set_title(str(label).replace("$", r"\$"))
        for handle in panel.get_legend_handles_labels()[0]:
            handle.set_label("")  # the title names it
        panel.label_outer()
    for spare in grid.flat[len(by_row) :]:
        spare.set_axis_off()


def energy_entropy(axes: Any, images: pd.DataFrame) -> None:
    """The images of one `row` of a `confidence` probe. Wrong answers are grey crosses."""
    wrong, right = (images[images.correct == k] for k in (0, 1))
    axes.scatter(wrong.energy, wrong.entropy, 7, colour("clean"), marker="x", linewidths=0.6)
    axes.scatter(right.energy, right.entropy, 4, colour(images.row.iloc[0]), linewidths=0)
    axes.set(xlabel=_AXES["energy"], ylabel=_AXES["entropy"])


def logit_clouds(frame: pd.DataFrame) -> Any:
    """A 3-D panel for each `row` of a `two_logits` probe, all with the same limits."""
    groups = frame.groupby("row", sort=False)
    axes = panels(
        len(groups),
        height=3.2 if len(groups) < 3 else 2.6,
        squeeze=False,
        subplot_kw={"projection": "3d"},
    )[0]
    axes[0].figure.get_layout_engine().set(rect=(0.05, 0, 0.95, 1))  # it misses 3-D labels
    limits = frame[["logit_0", "logit_1", "energy"]].agg(["min", "max"]).T.to_numpy()
    for panel, (method, images) in zip(axes, groups, strict=True):
        for (corrupted, label), part in images.groupby(["corrupted", "label"]):
            hue, marker = colour(method if corrupted else "clean"), "o^"[label]
            look = {"color": hue, "facecolors": hue if label else "none", "linewidths": 0.5}
            points = part.logit_0, part.logit_1, part.energy
            panel.scatter(*points, s=14 / len(groups), marker=marker, depthshade=False, **look)
        panel.set_title(method, y=0.95)
        panel.set(xlim=limits[0], ylim=limits[1], zlim=limits[2])
        zlabel = _AXES["energy"] if panel is axes[0] else ""
        panel.set(xlabel="Logit 0", ylabel="Logit 1", zlabel=zlabel)
        panel.computed_zorder = False
        panel.view_init(elev=16, azim=-120)
        panel.set_box_aspect(None, zoom=0.93)
        panel.tick_params(pad=-2, labelsize=7)
        panel.locator_params(nbins=4)
        panel.xaxis.labelpad, panel.yaxis.labelpad, panel.zaxis.labelpad = -5, -5, -2
    return axes
