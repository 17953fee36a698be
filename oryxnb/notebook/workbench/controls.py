"""A workflow's parameters as ipywidgets controls that fit their types."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import ipywidgets

from oryxnb.fingerprint.secrets import holds_secret, is_secret
from oryxnb.tasks.parameters import (
    BoolParameter,
    ChoiceParameter,
    DateParameter,
    EnumParameter,
    FloatParameter,
    Parameter,
)

if TYPE_CHECKING:
    from oryxnb.workflow import Workflow

_TYPED = (str, int, float, bool, list, tuple, dict, datetime.date, type(None))
_LONGEST_TEXT = 200
_LOST_IN_A_BOX = re.compile("[\r\0\ud800-\udfff]")


class Controls:
    """`on_change` hears the new value by its name, or nothing if the parameter has refused it."""

    def __init__(self, on_change: Callable[[dict[str, Any]], None]) -> None:
        self.box = ipywidgets.HBox(layout={"display": "none"}).add_class("oryx-params")
        self.refusals: dict[str, str] = {}  # for each control that shows what its parameter can't take
        self._on_change = on_change
        self._built_for: Any = None

    def show(self, flow: Workflow, chosen: dict[str, Any]) -> None:
        """The controls are made again only when a cell has changed the parameters, not when one is used."""
        # A widget's state is saved with the notebook, so a secret gets no control.
        parameters = {
            name: (parameter, value)
            for name, (parameter, value) in flow.parameters().items()
            if not is_secret(name, "" if value is None else value)
            and not holds_secret(repr([isinstance(value, _TYPED) and value, _options(parameter)]))
        }
        described = {
            name: (type(parameter), repr(_options(parameter)), repr(value))
            for name, (parameter, value) in parameters.items()
        }
        before, self._built_for = self._built_for, described
        if before is not None and before.keys() == described.keys():
            kept = {name: 2 if name in chosen else 3 for name in described}
            if all(before[name][:length] == described[name][:length] for name, length in kept.items()):
                return
        self.close_controls()
        controls = [self._control(name, *each) for name, each in parameters.items()]
        self.box.children = [control for control in controls if control is not None]
        self.box.layout.display = None if self.box.children else "none"

    def close_controls(self) -> None:
        self.refusals = {}
        for control in self.box.children:
            control.close()

    def _control(self, name: str, parameter: Parameter, value: Any) -> Any:
        read: Callable[[Any], Any] = parameter.normalize
        plain = type(value) if type(parameter) is Parameter else None
        if value is not None:
            value = parameter.normalize(value)
        is_a_switch = isinstance(parameter, BoolParameter) or plain is bool
        allows_none = parameter.may_be_none or value is None
        if options := _options(parameter) or [("True", True), ("False", False)] * (
            is_a_switch and allows_none
        ):
            none = [("None", None)] * (allows_none and ("None", None) not in options)
            labels, values = zip(*none, *options, strict=True)
            # By position, because a menu whose value is None is drawn blank.
            control = ipywidgets.Dropdown(options=[(label, at) for at, label in enumerate(labels)])
            same = [at for at, each in enumerate(values) if each is value]  # 1 equals True
            control.value, read = same[0] if same else values.index(value), values.__getitem__
        elif is_a_switch:
            control = ipywidgets.Checkbox(bool(value), indent=False)
        elif isinstance(parameter, DateParameter) or plain is datetime.date:
            control = ipywidgets.DatePicker(value=value)
        else:
            read = partial(_typed, parameter, plain)
            if not _can_be_typed(value, read):
                return None
            # Numbers too: a browser's number box drops keys that don't fit, and rounds long integers.
            text = "" if value is None else str(value)
            control = (ipywidgets.Textarea if "\n" in text else ipywidgets.Text)(
                text, continuous_update=False
            )
            control.placeholder = "None" * (parameter.may_be_none and value != "")
        control.description, control.tooltip = name, parameter.description

        def changed(change: Any) -> None:
            if isinstance(control, ipywidgets.DatePicker) and change.new is None and not allows_none:
                control.value = change.old  # the picker wipes a date that is left half typed
                return
            self.refusals.pop(name, None)
            try:
                chosen = {name: None if change.new is None and parameter.may_be_none else read(change.new)}
            except Exception as error:  # a parameter's class may be the user's
                chosen, self.refusals[name] = {}, f"{name} can't have that value: {error}"
            if parameter.may_be_none and hasattr(control, "placeholder"):
                control.placeholder = "None"  # which an empty box means from now on
            self._on_change(chosen)

        control.observe(changed, "value")
        return control


def _can_be_typed(value: Any, read: Callable[[str], Any]) -> bool:
    """Its text must come back from a box as the same value, or an edit would change more than was typed."""
    if (
        not isinstance(value, _TYPED)
        or len(text := str(value)) > _LONGEST_TEXT
        or _LOST_IN_A_BOX.search(text)
    ):
        return False
    try:
        return value is None or not text or repr(read(text)) == repr(value) or bool(read(text) == value)
    except Exception:  # a parameter's class may be the user's
        return False


def _typed(parameter: Parameter, was: type | None, text: str) -> Any:
    """Where a parameter declares no type, the value that the workflow gave it says what to expect."""
    if was is str and (text or not parameter.may_be_none):
        return text
    value = parameter.parse(text)
    if was in (int, float) and not parameter.declared and type(value) not in (was, type(None)):
        return FloatParameter().normalize(text)  # 100 may become 99.5
    if was in (list, tuple, dict) and isinstance(value, str):
        raise ValueError(f"it takes a {was.__name__}.")
    return value


def _options(parameter: Parameter) -> list[tuple[str, Any]]:
    if isinstance(parameter, EnumParameter):
        return list(parameter.enum.__members__.items())
    return [(str(each), each) for each in parameter.choices] if isinstance(parameter, ChoiceParameter) else []
