"""A magic's line as words, with the notebook's values put in."""

from __future__ import annotations

import ast
import re
import string
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from oryxnb.errors import OryxError, suggest

# Not shlex: it would eat the backslashes of a Windows path, and the quotes inside `origins=["EWR", "JFK"]`.
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\[.*?\](?=,?(?:\s|$))|\{.*?\}(?=,?(?:\s|$))|\{[^{}]*\}|\S)+""")
_QUOTED = re.compile(r"""([\w.-]+=)?(["'])(.*)\2""")
_JOINED = re.compile(r"""([\w.]+=(?:"[^"]*"|'[^']*'|[\w.$-]+)),([\w.]+=.*)""")
_ONE_VALUE = re.compile(r"(\w+=)(?:\$([\w.]+)|\{([^{}]+)\})")


class Given(str):
    """A word such as `code=$code` or `code="1234"`, whose value is more than its text tells."""

    value: Any


def _given(word: str, value: Any) -> Given:
    given = Given(word)
    given.value = value
    return given


class UsageError(OryxError):
    """A magic was given something that it does not understand."""


def split(line: str, values: dict[str, Any] | None = None) -> list[str]:
    """A line's words, without their quotes, up to a comment. `values` are for `$name` and `{expression}`."""
    words = takewhile(lambda word: not word.startswith("#"), _WORD.findall(line))
    return [each for word in _without_commas(list(words)) for each in _read(word, values)]


def names_put_in(line: str) -> set[str]:
    """The variables in its `$name` and `{expression}`."""
    parts = re.findall(r"(?<!\$)\$\w+|(?<!\{)\{[^{}]+\}", " ".join(split(line)))
    return set(re.findall(r"""(?<![\w.'"])[^\W\d]\w*""", " ".join(parts)))


def _without_commas(words: list[str]) -> Iterator[str]:
    """`a=1, b=2` and `a=1,b=2` are two parameters, as in a call."""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        while joined := _JOINED.fullmatch(word):
            yield joined[1]
            word = joined[2]
        is_parted = re.fullmatch(r"[\w.]+=.+,", word) and re.match(r"[\w.]+=", following)
        yield word[:-1] if is_parted else word


def _read(word: str, values: dict[str, Any] | None) -> Iterator[str]:
    if values is not None and (whole := _ONE_VALUE.fullmatch(word)):
        with suppress(Exception):  # the braces are a dict's or hold a format, or else `_filled` says why
            value = eval(whole[2] or whole[3], values)
            yield _given(f"{whole[1]}{value}", value)
            return
    filled = word if values is None else _filled(word, values)
    if filled != word and not re.match(r"""[\w.-]+=|["']""", word):
        yield from split(filled)  # `$words` may stand for several
    else:
        quoted = _QUOTED.fullmatch(filled)
        yield _given((quoted[1] or "") + quoted[3], quoted[3]) if quoted else filled


def _filled(word: str, values: dict[str, Any]) -> str:
    """As an f-string would, with `$name` too. IPython leaves what it can't fill in as it was typed."""
    from IPython.utils.text import DollarFormatter

    if slip := re.search(r"(?<!\$)\$(?:\{([^{}]+)\}|([\w.]+\[[^\]]*\]))", word):
        raise UsageError(f"In {word}, write {{{slip[1] or slip[2]}}} in place of {slip[0]}.")
    try:
        pieces = list(DollarFormatter().parse(word))
    except ValueError:  # a brace on its own
        return word
    if any(field is not None and _is_a_dict(field, spec) for _, field, spec, _ in pieces):
        return word
    try:
        return "".join(
            text + ("" if field is None else _formatted(field, spec, conversion, values))
            for text, field, spec, conversion in pieces
        )
    except UsageError:
        raise
    except NameError as error:
        near = suggest(str(error.name), values)
        problem = f"there is no variable {error.name!r}.{near if near.endswith('?') else ''}"
    except Exception as error:  # the user's own expression
        problem = f"{type(error).__name__}: {error}."
    raise UsageError(f"In {word}, {problem} For the signs themselves, write $$, {{{{ and }}}}.")


def _is_a_dict(field: str, spec: str | None) -> bool:
    """`{}` or `{"a": 1}`, whose key is written out."""
    if not field.strip():
        return True
    try:
        ast.literal_eval(field.strip())
    except (SyntaxError, ValueError, TypeError):
        return bool(re.fullmatch(r"""\s*("[^"]*|'[^']*)""", field))  # the key has a colon in it
    return bool(spec)


def _formatted(field: str, spec: str | None, conversion: str | None, values: dict[str, Any]) -> str:
    value = string.Formatter().convert_field(eval(field, values), conversion)
    return format(value, _filled(spec, values) if spec and "{" in spec else spec or "")


def named_once(words: Iterable[str]) -> None:
    """Raise if two of the words set the same name."""
    seen: dict[str, str] = {}
    for word in words:
        name, sign, _ = word.partition("=")
        if sign and name in seen:
            raise UsageError(f"{name} is given twice: {seen[name]} and {word}. Remove one.")
        seen |= {name: word} if sign else {}


def quoted(value: object) -> str:
    """A value as one word that `split` reads back."""
    text = re.sub(r"[{}]|\$(?=[\w.])", r"\g<0>\g<0>", str(value))
    mark = "'" if '"' in text else '"'
    return f"{mark}{text}{mark}" if re.search(r"""[\s"']|.,$|,[\w.]+=""", text) else text
