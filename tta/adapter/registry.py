"""Methods by name, and their options resolved."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError

from tta.adapter.custom import OwnMethod, as_class, name_of
from tta.adapter.frame_by_frame import frame_by_frame
from tta.errors import InputError, explain, require_known
from tta.methods.adadem import AdaDem
from tta.methods.aea import Aea
from tta.methods.base import Learner, Method
from tta.methods.bn import Bn
from tta.methods.cmf import Cmf
from tta.methods.come import ComeOnEata, ComeOnTent
from tta.methods.conjugate_pl import ConjugatePl
from tta.methods.cotta import Cotta
from tta.methods.deyo import Deyo
from tta.methods.eata import Eata
from tta.methods.memo import Memo
from tta.methods.nctta import Nctta
from tta.methods.note import Note
from tta.methods.options import PROTOCOLS, Options, Setting
from tta.methods.retta import RettaOnDeyo, RettaOnEata, RettaOnSar
from tta.methods.roid import Roid
from tta.methods.rotta import Rotta
from tta.methods.sar import Sar
from tta.methods.shot import Shot
from tta.methods.source import Source
from tta.methods.steady import Steady
from tta.methods.t3a import T3a
from tta.methods.tea import Tea
from tta.methods.tent import Tent
from tta.methods.ttt import Ttt
from tta.methods.zerosiam import ZeroSiam

METHODS: dict[str, type[Method]] = {
    "source": Source,
    "bn": Bn,
    "tent": Tent,
    "shot": Shot,
    "t3a": T3a,
    "ttt": Ttt,
    "note": Note,
    "conjugate_pl": ConjugatePl,
    "eata": Eata,
    "sar": Sar,
    "tea": Tea,
    "memo": Memo,
    "deyo": Deyo,
    "cotta": Cotta,
    "rotta": Rotta,
    "roid": Roid,
    "cmf": Cmf,
    "come": ComeOnTent,
    "adadem": AdaDem,
    "nctta": Nctta,
    "zerosiam": ZeroSiam,
    "aea": Aea,
    "retta": RettaOnDeyo,
    "steady": Steady,
}
# Methods that sit on top of another, which their option `base` names.
_BASES: dict[str, dict[str, type[Method]]] = {
    "come": {"tent": ComeOnTent, "eata": ComeOnEata},
    "retta": {"deyo": RettaOnDeyo, "eata": RettaOnEata, "sar": RettaOnSar},
}
_registered: dict[str, OwnMethod] = {}

Function = TypeVar("Function", bound=OwnMethod)


def list_methods() -> list[str]:
    """The names that `adapt` accepts: the built-in ones, then those from `register_loss`."""
    return [*METHODS, *_registered]


def get_method(name: str) -> type[Method]:
    """The class of a method, to read or to derive your own from."""
    return choose(name, "standard", {}).method


def register_loss(function: Function, name: str | None = None) -> Function:
    """Make a loss function, or a method's class, usable by name; also works as a decorator.

    The name is the function's own unless one is given. Registering it again replaces it.
    """
    if not callable(function):
        raise InputError(f"{function!r} is not a function. Call register_loss(function, name).")
    name = (name or name_of(function)).lower()
    if name in METHODS:
        raise InputError(f"{name!r} is a built-in method. Register the loss under another name.")
    _registered[name] = function
    return function


@dataclass(frozen=True)
class Choice:
    """A method as the caller asked for it, before the model and data settle its defaults."""

    name: str
    method: type[Method]
    protocol: str
    options: Mapping[str, Any]
    function: OwnMethod | None = None  # the class or the loss, if it is a user's own
    from_json: bool = False  # the options were stored, which turns a tuple into a list

    def resolve(self, setting: Setting) -> Options:
        method = self.method
        require_known("protocol", self.protocol, PROTOCOLS)
        for option in self.options:
            require_known(f"{self.name} option", option, method.Options.model_fields)
        fields = method.Options.model_fields
        optimizer = PROTOCOLS[self.protocol] if issubclass(method, Learner) else {}
        optimizer = {key: x for key, x in optimizer.items() if fields[key].is_required()}
        layers = optimizer | method.defaults | method.protocols.get(self.protocol, {})
        values = {
            key: value(setting) if callable(value) else value for key, value in layers.items()
        }
        given = {k: v.item() if isinstance(v, np.generic) else v for k, v in self.options.items()}
        strict = False if self.from_json else None  # None: as the class says
        try:
            return method.Options.model_validate(values | given, strict=strict)
        except ValidationError as error:
            raise explain(error, f"{self.name} option") from None


def choose(method: str | OwnMethod, protocol: str, options: Mapping[str, Any]) -> Choice:
    choice = _choose(method, protocol, options)
    if protocol != "oasis":
        return choice
    return replace(choice, method=frame_by_frame(choice.name, choice.method, bool(choice.function)))


def _choose(method: str | OwnMethod, protocol: str, options: Mapping[str, Any]) -> Choice:
    if callable(method):
        return Choice(name_of(method), as_class(method, name_of(method)), protocol, options, method)
    require_known("method", method, list_methods())
    if function := _registered.get(method):
        return Choice(method, as_class(function, method), protocol, options, function)
    if method in _BASES and "base" in options:
        require_known(f"{method} base", options["base"], _BASES[method])
        return Choice(method, _BASES[method][options["base"]], protocol, options)
    return Choice(method, METHODS[method], protocol, options)
