"""Errors on ImageNet in bfloat16, against float32. It needs `tta data imagenet_5579`."""

import numpy as np

from tta import report
from tta.files import RESULTS
from tta.hardware import choose_device
from tta.report.wording import listed
from tta.runs import Lab, Record
from tta.speed.measure import measuring

# AEA collapses on two of the ViT's four streams, where precision can hardly matter.
CASES = [("imagenet_c", "aea"), ("vit_tiny_imagenet_c", "aea"), ("vit_tiny_imagenet_c", "steady")]


def records_in(precision: str, name: str, method: str) -> list[Record]:
    """Where the book has a record in that precision, it is used."""
    lab = Lab(results=RESULTS / ".work" / precision, precision=precision)
    benchmark = lab.benchmark(name, "sweep", images=1920).replace(protocol="standard", watched=True)
    return lab.records({name: benchmark.runs(method)})[name]


def main() -> None:
    rows, machines = [], []
    with measuring("precision", choose_device("auto"), RESULTS / "benchmark.json") as part:
        for name, method in CASES:
            exact, rounded = (records_in(each, name, method) for each in ("float32", "bfloat16"))
            differences = [a.error - b.error for a, b in zip(rounded, exact, strict=True)]
            rows.append(
                {
                    "name": f"{exact[0].run.model.source.architecture}, {report.title(method)}",
                    "mean error, %": np.mean([record.error for record in rounded]),
                    "against float32": np.mean(differences),
                    "worst stream": np.abs(differences).max(),
                }
            )
            machines += [
                f"{r.provenance.precision} on {r.provenance.device}" for r in exact + rounded
            ]
        part["rows"], part["title"] = rows, "Error in each precision"
        part["caption"] = (
            "In bfloat16, on 4 corruptions of 1,920 ImageNet images each, with one seed. The last "
            "two columns are differences in error, in points. The runs are in "
            f"{listed(machines)}. This table was put together on"
        )


if __name__ == "__main__":
    main()
