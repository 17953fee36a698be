"""What can go wrong with a dataset or a summary."""

import sys
import warnings

from oryxnb.errors import OryxError


class DatasetError(OryxError):
    """A dataset can't be imported, read or queried."""


class UnknownDatasetError(DatasetError, LookupError):
    """No dataset has that name or id."""


class ChangedMeanwhileError(DatasetError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} changed while it was being read. Import it again once it is complete.")


class NameTakenError(DatasetError):
    """An upload is called like a dataset from another source. `free` is a name that none has."""

    def __init__(self, name: str, holder: str, free: str) -> None:
        super().__init__(
            f"The dataset {name!r} is from {holder}. To replace it, pass name={name}. "
            f"To keep both, pass name={free}."
        )
        self.name, self.holder, self.free = name, holder, free


class SummaryError(OryxError, ValueError):
    """What was given can't be summarised, or not in the way that was asked."""


class StaleDatasetWarning(UserWarning):
    """A dataset's source has changed and can't be read, so its last good rows are shown."""


class DatasetNotesWarning(UserWarning):
    """A dataset was imported again because its source had changed, and that import has notes."""


# Python would give them once for each line of code. The user's own filters come first.
warnings.filterwarnings("always", category=StaleDatasetWarning, append=True)
warnings.filterwarnings("always", category=DatasetNotesWarning, append=True)


def warn(message: str, kind: type[Warning], stacklevel: int = 0) -> None:
    """Many notebooks turn off all warnings. Only a filter that names this one may hide it."""
    if stacklevel:
        warnings.warn(message, kind, stacklevel=stacklevel + 1)
    else:  # no line of code is at fault
        warnings.warn_explicit(message, kind, "oryxnb", 0)
    for action, text, category, module, _ in warnings.filters:
        if issubclass(kind, category) and not (text or module):
            if action == "ignore" and category is not kind:
                print("Out of date: " * (kind is StaleDatasetWarning) + message, file=sys.stderr)
            return
