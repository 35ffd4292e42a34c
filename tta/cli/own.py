"""The commands for a user's own model and images.

Each imports what it needs when it runs, so that `--help` does not wait for PyTorch.
"""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import tta
from tta.errors import InputError, note, require_known

if TYPE_CHECKING:
    from torch import nn

app = typer.Typer()

Model = Annotated[
    str, Argument(help="The book's, timm's, torchvision:NAME, OWNER/NAME or module:function.")
]
Weights = Annotated[Path | None, Option(help="A safetensors or PyTorch file for the model.")]
WeightsKey = Annotated[
    str | None, Option(help="Which set of weights, if the file has several: state_dict_ema, …")
]
Crop = Annotated[bool, Option(help="--no-crop resizes each whole image, and cuts nothing off.")]
Classes = Annotated[
    str | None, Option(help="A file of the model's classes in order, one to a line; or 'imagenet'.")
]
Among = Annotated[
    Path | None, Option(help="A file of the classes to choose among: `tabby`, `dog: 151-268`, …")
]
Size = Annotated[
    str | None, Option(help="Input pixels: 224 or 96x128. Default: the model's or 224.")
]
Channels = Annotated[
    str | None,
    Option(help="One number or three, as 0.5,0.5,0.5. Default: the model's or ImageNet's."),
]
White = Annotated[float | None, Option(help="White in 16-bit images: 4095 for 12 bits.")]
Rate = Annotated[float | None, Option(help="The learning rate. Default: the standard protocol's.")]
Options = Annotated[
    list[str] | None,
    Option("--option", help="A method's option: optimizer=adam, or aea.lr=0.01. Repeat it."),
]
BatchSize = Annotated[int, Option(min=1, help="Images in each step.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[str, Option(help="float32, bfloat16 or auto.")]


@app.command()
def compare(
    model: Model,
    folder: Annotated[Path, Argument(help="Images: a subfolder for each class, or with --labels.")],
    weights: Weights = None,
    weights_key: WeightsKey = None,
    classes: Classes = None,
    among: Among = None,
    labels: Annotated[Path | None, Option(help="A CSV of the files and their classes.")] = None,
    file_column: Annotated[str | None, Option(help="The heading of its file names.")] = None,
    label_column: Annotated[str | None, Option(help="The heading of its classes.")] = None,
    tune: Annotated[
        bool,
        Option("--tune", help="Choose a method and rate on half the images; check on the rest."),
    ] = False,
    methods: Annotated[
        str, Option(help="Names, or your own as module:name, with commas. Source is always run.")
    ] = "tent,aea",
    seeds: Annotated[int, Option(min=1, help="How many orders of the images.")] = 3,
    format: Annotated[str, Option(help="table, csv or latex.")] = "table",
    plot: Annotated[
        Path | None, Option(help="Also draw accuracy by batch, to a PNG, PDF or SVG.")
    ] = None,
    corruption: Annotated[str | None, Option(help="Corrupt the images first: fog, …")] = None,
    severity: Annotated[int | None, Option(help="Of the corruption, 1 to 5 (5).")] = None,
    order: Annotated[str, Option(help="shuffled, by_class, or by_name for frames.")] = "shuffled",
    among_present: Annotated[
        bool, Option("--among-present", help="Choose only among the classes that the folder has.")
    ] = False,
    size: Size = None,
    crop: Crop = True,
    mean: Channels = None,
    std: Channels = None,
    white: White = None,
    lr: Rate = None,
    option: Options = None,
    batch_size: BatchSize = 64,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Score methods on your labelled images, beside the unadapted model."""
    from tta import report
    from tta.cli.method_flags import chosen_methods
    from tta.cli.outputs import require_writable
    from tta.report.spreadsheet import to_csv

    require_known("format", format, ("table", "csv", "latex"))
    if severity is not None and not corruption:
        raise InputError(f"--severity {severity} needs a --corruption, such as fog. Add one.")
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"Cannot draw to {str(plot)!r}. End its name in .png, .pdf or .svg.")
    require_writable(plot, [weights, classes, among, labels], folder)
    names = [name.strip() for name in methods.split(",") if name.strip()]
    chosen = chosen_methods(names, lr, option or [])
    frame = tta.compare(
        _loaded(model, weights, weights_key, device),
        folder,
        chosen,
        range(seeds),
        batch_size,
        classes=classes,
        corruption=corruption,
        severity=5 if severity is None else severity,
        order=order,
        crop=crop,
        among=among,
        among_present=among_present,
        labels=labels,
        file_column=file_column,
        label_column=label_column,
        white=white,
        tune=tune,
        precision=precision,
        **_preprocessing(size, mean, std),
    )
    if format == "csv":
        sys.stdout.buffer.write(to_csv(frame.round(3)))
    else:
        table = report.comparison_table(frame)
        print(table.to_latex() if format == "latex" else table)
    if tune:  # a CSV or LaTeX on standard output must stay one
        sys.stdout.flush()
        (print if format == "table" else note)(f"\n{frame.attrs['recommendation']}")
    if plot:
        figure = report.comparison_figure(frame)
        figure.save(plot)
        note(f"{plot}: {figure.description}")


@app.command()
def predict(
    model: Model,
    folder: Annotated[Path, Argument(help="Images, in any subfolders. No labels are needed.")],
    weights: Weights = None,
    weights_key: WeightsKey = None,
    classes: Classes = None,
    among: Among = None,
    method: Annotated[str, Option(help="A name, or your own as module:name.")] = "steady",
    save: Annotated[
        Path | None, Option(help="Write the adapted weights, as .safetensors or .pt.")
    ] = None,
    size: Size = None,
    crop: Crop = True,
    mean: Channels = None,
    std: Channels = None,
    white: White = None,
    lr: Rate = None,
    option: Options = None,
    batch_size: BatchSize = 64,
    order: Annotated[str, Option(help="shuffled, or by_name for frames.")] = "shuffled",
    seed: Annotated[int, Option(min=0, help="Sets the order in which images are met.")] = 0,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Adapt to your unlabelled images, and print a CSV of file, prediction and confidence."""
    from tta.adapter.normalisation import carried_by
    from tta.advice.predict import predict as predict_folder
    from tta.cli.method_flags import chosen_methods
    from tta.cli.outputs import require_a_place_for_weights, require_writable
    from tta.inputs.hubs import is_hub_name
    from tta.inputs.preprocessing import Preprocessing
    from tta.models.weight_files import save_weights
    from tta.report.spreadsheet import to_csv

    require_writable(save, [weights, classes, among], folder)
    if save:
        require_a_place_for_weights(save)
    ((name, options),) = chosen_methods([method], lr, option or [])
    network = _loaded(model, weights, weights_key, device)
    if is_hub_name(model):
        classes = classes or carried_by(network).get("label_names")
    if save:
        require_a_place_for_weights(save, network)
    preprocessing = Preprocessing.of(network, crop=crop, **_preprocessing(size, mean, std))
    result = predict_folder(
        network,
        folder,
        preprocessing,
        name,
        classes=classes,
        among=among,
        batch_size=batch_size,
        seed=seed,
        export=save is not None,
        order=order,
        precision=precision,
        white=white,
        options=options,
    )
    sys.stdout.buffer.write(to_csv(result.rows))
    sys.stdout.flush()
    note(f"\n{result.hints}")
    for concern in result.concerns:
        note(f"\nWarning: {concern}")
    if save and result.model:
        save_weights(result.model, save)
        note(f"\nThe adapted weights are in {save}. Load them, and call eval() as usual.")


def _loaded(model: str, weights: Path | None, key: str | None, device: str) -> "nn.Module":
    from tta.advice.models import load_model
    from tta.hardware import choose_device
    from tta.workers import keep_freed_memory

    if key and not weights:
        raise InputError(f"--weights-key {key} needs a file. Give it as --weights.")
    keep_freed_memory()
    where = choose_device(device)
    return load_model(model, weights, key).to(where)


def _preprocessing(size: str | None, mean: str | None, std: str | None) -> dict[str, Any]:
    def numbers(flag: str, text: str | None, kind: type, example: str) -> Any:
        if text is None:
            return None
        try:
            values = tuple(map(kind, re.split(r"[,x×\s]+", text.strip("[]() "))))
        except ValueError:
            raise InputError(f"Cannot read --{flag} {text!r}. Write it as {example}.") from None
        return values[0] if len(values) == 1 else values

    return {
        "size": numbers("size", size, int, "224 or 96x128"),
        "mean": numbers("mean", mean, float, "0.485,0.456,0.406"),
        "std": numbers("std", std, float, "0.229,0.224,0.225"),
    }
