"""The class that every operator inherits from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from oryxnb.errors import suggest
from oryxnb.operators.errors import FlowError
from oryxnb.operators.omissions import Omissions
from oryxnb.operators.records import Context
from oryxnb.operators.state import Stateful
from oryxnb.operators.step import Step, add_up

if TYPE_CHECKING:
    from oryxnb.operators.flow import Flow

_OPTIONS = ("name", "retries", "retry_wait", "on_error")


def check_on_error(on_error: str | None) -> None:
    if on_error not in (None, "raise", "set_aside"):
        raise FlowError(f"on_error must be 'raise' or 'set_aside', not {on_error!r}.")


class Linkable:
    """The `>>` of operators and flows. It gives a new flow and changes neither side."""

    def __rshift__(self, after: Any) -> Flow:
        return _link(self, after, compared=False)

    def __rrshift__(self, before: Any) -> Flow:
        return _link(before, self, compared=False)

    def __gt__(self, after: Any) -> Flow:
        return _link(self, after, compared=True)

    def __lt__(self, before: Any) -> Flow:
        return _link(before, self, compared=True)


def _link(before: Any, after: Any, compared: bool) -> Flow:
    from oryxnb.operators.flow import link

    return link(before, after, compared)


class BaseOperator(Linkable, Stateful):
    """A step of a flow. Override `execute`, and `__init__`, `on_start`, `finalize` or `read_sensors` at need.

    The options are those of `configure`. They can also be set as class attributes.
    """

    name = "BaseOperator"
    retries = 0
    retry_wait = 0.0
    on_error: str | None = None

    _oryx_steps: Sequence[Step] = ()  # where it stood in its latest run
    _oryx_omissions = Omissions()  # that run's

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def __init__(self, **options: Any) -> None:
        self.configure(**options)

    def configure(self, **options: Any) -> Self:
        """Set options, and return the operator.

        name: its name in pictures, sensors and errors.
        retries, retry_wait: further attempts at a failing record, and the seconds between them.
        on_error: "raise" stops the run; "set_aside" puts the record in `flow.failures` and goes on.
        """
        if "retry_count" in options:  # mabel's spelling, which counts the first attempt
            options["retries"] = options.pop("retry_count") - 1
        for option, value in options.items():
            if option not in _OPTIONS:
                raise FlowError(f"{self.name} has no option {option!r}.{suggest(option, _OPTIONS)}")
            if option == "on_error":
                check_on_error(value)
            elif option != "name" and not (isinstance(value, (int, float)) and value >= 0):
                raise FlowError(f"{self.name}: {option} must be a number, 0 or more, not {value!r}.")
            setattr(self, option, value)
        return self

    def on_start(self) -> None:
        """Called before each run's first record: the place to open a connection or clear a total."""

    def execute(self, data: Any, context: Context) -> Any:
        """Return `(data, context)`, a list or generator of such pairs, or None to pass nothing on."""
        raise NotImplementedError

    def finalize(self, context: Context) -> Any:
        """Called once after each run, upstream operators first. `context["errored"]` says if the run failed.

        Return None, a context for the `finalize` of operators downstream, or what `execute` may return.
        """
        return context

    def read_sensors(self) -> dict[str, Any]:
        """Counts and time of the latest run. Override it to add readings of your own."""
        return {"operator": self.name, **add_up(self._oryx_steps)}

    def _describe(self) -> str:
        """A few words that tell it from others of its class."""
        return ""

    def __repr__(self) -> str:
        return f"<{self.name} {self._describe()}".rstrip() + ">"


class EndOperator(BaseOperator):
    """The end of a path. In a FlowTask, records that get here are the output, unless `keep=False`."""

    keep = True

    def __init__(self, *, keep: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self.keep = keep

    def execute(self, data: Any, context: Context) -> Any:
        return None

    def _describe(self) -> str:
        return "" if self.keep else "not kept"


def detail_of(operator: BaseOperator) -> str:
    """A few words for pictures. It is no public method, since an operator's own names are the user's."""
    return operator._describe()
