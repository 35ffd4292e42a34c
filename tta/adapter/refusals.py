"""Refusing a method that cannot run on a model, and offering only what can."""

from collections.abc import Mapping
from dataclasses import replace

from tta.adapter.registry import METHODS, Choice, choose
from tta.errors import InputError
from tta.methods.base import Learner, Need
from tta.methods.options import Setting


def require_met(choice: Choice, setting: Setting, met: Mapping[Need, bool]) -> None:
    """A need that `met` leaves out is not known yet. It causes no refusal, and allows no offer."""

    def needs(choice: Choice) -> set[Need]:
        return choice.method.needs(choice.resolve(setting))

    def would_run(choice: Choice) -> bool:
        # Where the model cuts the gradient, only a try could tell which of its layers can learn.
        if met.get(Need.INPUT_GRADIENT) is False and Need.NORM in needs(choice):
            return False
        return all(met.get(need) for need in needs(choice))

    def runs_by_name(name: str) -> bool:
        try:
            return would_run(choose(name, choice.protocol, {}))
        except InputError:  # the protocol is not defined for it
            return False

    if not (lacking := [need for need in Need if met.get(need) is False and need in needs(choice)]):
        return
    offer = f"Methods that can run here: {', '.join(filter(runs_by_name, METHODS))}."
    training_all = replace(choice, options={**choice.options, "trainable": "all"})
    if issubclass(choice.method, Learner) and would_run(training_all):
        offer = f'Pass trainable="all" to train every weight. {offer}'
    elif Need.NORM in lacking:
        offer = f'Use tent with trainable="all", which trains every weight. {offer}'
    raise InputError(f"{choice.name} needs {lacking[0].value}. {offer}")
