"""Why a cell just runs."""


class Doubt(Exception):
    """Its text completes the sentence "Not cached: ..."."""
