"""From --methods, --lr and --option to the methods and options that `tta.adapt` takes."""

from collections.abc import Sequence
from typing import Any

from tta.adapter.registry import choose
from tta.errors import note, require_known
from tta.inputs.model_names import import_function
from tta.methods.base import Learner
from tta.methods.options import in_turn


def chosen_methods(
    names: Sequence[str], lr: float | None, flags: Sequence[str]
) -> list[tuple[Any, dict[str, Any]]]:
    """An option goes to every method that has it or, as `aea.lr=0.01`, to one."""
    methods = [import_function(name) if ":" in name else name.lower() for name in names]
    short_names = [name.rpartition(":")[2].lower() for name in names]
    options: list[dict[str, Any]] = [{} for _ in methods]
    if lr is not None:
        for method, own in zip(methods, options, strict=True):
            if issubclass(choose(method, "standard", {}).method, Learner):
                own["lr"] = lr
        if not any(options):
            note(f"Warning: --lr {lr} has no effect, since none of these methods learns.")
    for whose, name, value in in_turn(flags):
        if whose:
            require_known("method in --option", whose, short_names)
        meant = [k for k, short in enumerate(short_names) if whose in ("", short)]
        offered = {k: _option_names(methods[k], options[k]) for k in meant}
        require_known("option", name, dict.fromkeys(n for each in offered.values() for n in each))
        for k in meant:
            if name in offered[k]:
                options[k][name] = value
    return list(zip(methods, options, strict=True))


def _option_names(method: Any, options: dict[str, Any]) -> list[str]:
    return [*choose(method, "standard", options).method.Options.model_fields, "protocol"]
