"""From a page's records: whose networks and data it has, and what a rerun of it needs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from html import escape

from tta.data.clean import INSTALLABLE
from tta.files import COMMITTED
from tta.launch.estimates import duration, memory_of
from tta.models.published import DOWNLOADABLE
from tta.models.recipes import Pretrained, Recipe
from tta.report.evidence import ANALOGUE, OWN_NETWORK, SAME_DATA, grade
from tta.report.wording import listed
from tta.runs import Record, Run
from tta.runs.store import checkpoint_in

_A_CLAIM_OF = {"aea": 1, "retta": 22}  # a grade is asked for by the number of a claim
_LEADS = {
    OWN_NETWORK: "The paper's data, on its own or its authors' weights",
    SAME_DATA: "The paper's data, on other weights",
    ANALOGUE: "Stand-ins for the paper's setting",
    None: "Runs on",
}


def whose_html(page: str, records: Sequence[Record]) -> str:
    """A line for each grade of evidence; one in all for a page that is neither paper's."""
    claim = _A_CLAIM_OF.get(page.partition("_")[0], 0)
    networks: dict[str | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        networks[grade(claim, [record])][record.run.shift.facts.title].append(_network(record.run))
    lines = []
    for kind, lead in _LEADS.items():
        if pairs := [f"{data}, with {listed(names)}" for data, names in networks[kind].items()]:
            lines.append(f"<b>{lead}:</b> {escape('; '.join(pairs))}.")
    if any(record.run.shift.origin == "regenerated" for record in records):
        lines.append("We corrupted the images ourselves.")
    return f'<p class="tta-whose">{" ".join(lines)}</p>' if lines else ""


def _network(run: Run) -> str:
    source = run.model.source
    if isinstance(source, Recipe):
        return f"our {'fine-tuned ' if source.fine_tuned else ''}{source.architecture}"
    # A published file's architecture already names its makers.
    return (
        f"timm's {source.architecture}" if isinstance(source, Pretrained) else source.architecture
    )


def steps_to_rerun(page: str, records: Sequence[Record]) -> list[str]:
    """What follows the install, as paragraphs of MyST."""
    if not records:
        return [f"Run the page. It needs no data.\n\n{_commands([f'tta reproduce {page}'])}"]
    runs = [record.run for record in records]
    models = {run.model.name: run.model.source for run in runs}
    to_train = {
        name: source
        for name, source in models.items()
        if isinstance(source, Recipe) and not checkpoint_in(COMMITTED, name).exists()
    }
    names = [*(run.shift.dataset for run in runs), *(r.dataset for r in to_train.values()), *models]
    needed = [name for name in dict.fromkeys(names) if name in (*INSTALLABLE, *DOWNLOADABLE)]
    data = "Get the data. Where there is no open archive, the command says how to get a copy."
    cost = (
        f"Recompute its {len(records):,} runs. Ours took {_time(records)}, one at a time, without "
        "corrupting the images or measuring between the steps."
    )
    if to_train:
        cost += f" Before them, it trains {listed(f'`{name}`' for name in to_train)}."
    memory = math.ceil(max(map(memory_of, runs)) / 1e9)
    cost += (
        f" By a rough upper bound, each of `--jobs` needs {memory} GB of memory. "
        "Without `--fresh` it reads our records, and needs no data."
    )
    return [
        f"{data}\n\n{_commands([f'tta data {name}' for name in needed])}",
        f"{cost}\n\n{_commands([f'tta reproduce {page} --fresh'])}",
    ]


def _time(records: Sequence[Record]) -> str:
    seconds: dict[str, float] = defaultdict(float)
    for record in records:
        on_gpu = "NVIDIA" in record.provenance.device
        seconds["on a GPU" if on_gpu else "on one CPU core"] += record.seconds
    return listed(f"{duration(total)} {where}" for where, total in seconds.items())


def _commands(lines: list[str]) -> str:
    return "\n".join(["```bash", *lines, "```"])
