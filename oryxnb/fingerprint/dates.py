"""Whether code asks for today's date, which then counts in its key."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable

_CALLS = {"today", "now", "utcnow", "localtime", "gmtime", "ctime", "asctime", "current_date"}
_FROM_SECONDS = {"fromtimestamp", "utcfromtimestamp", "to_datetime", "Timestamp", "datetime64"}
_ZONES = {"utcnow", "gmtime", "utc", "UTC", "timezone", "ZoneInfo", "datetime64", "tz_convert", "astimezone"}
_IN_TEXT = r"(?i)^(today|now|yesterday)$|\bcurrent_(date|timestamp)\b|\b(now|today|getdate|curdate)\(\)|'now'"


def is_in_text(texts: Iterable[str]) -> bool:
    return any(re.search(_IN_TEXT, text) for text in texts if len(text) < 100_000)


def asked_for(names: set[str], members: set[tuple[str, str]], texts: Iterable[str]) -> bool:
    from_the_clock = ("time", "time") in members and not names.isdisjoint(_FROM_SECONDS)
    return from_the_clock or ("time", "strftime") in members or bool(names & _CALLS) or is_in_text(texts)


def today(names: set[str]) -> str:
    """Here, and in UTC as well for code that deals in zones."""
    dates = [datetime.date.today(), *[datetime.datetime.now(datetime.UTC).date()] * bool(names & _ZONES)]
    return ", ".join(map(str, dict.fromkeys(dates)))
