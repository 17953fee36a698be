"""What can go wrong with a dataset or a summary."""

from oryxnb.errors import OryxError


class DatasetError(OryxError):
    """A dataset can't be imported, read or queried."""


class UnknownDatasetError(DatasetError, LookupError):
    """No dataset has that name or id."""


class SummaryError(OryxError, ValueError):
    """What was given can't be summarised, or not in the way that was asked."""


class StaleDatasetWarning(UserWarning):
    """A dataset's source has changed and can't be read, so its last good rows are shown."""
