"""The one place through which parameters, source text and logs pass on their way to disk or screen."""

from __future__ import annotations

import base64
import json
import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from xxhash import xxh32_hexdigest

from oryxnb.fingerprint import apart
from oryxnb.kernel import kernel

HIDDEN = "•••"
_KEY_KINDS = (
    "api|access|private|account|subscription|licen[sc]e|encryption|signing|master|client|app|service|ai"
)
_SECRET_NAME = (
    rf"(?i)token(?!s|iz)|secret|passw|pwd$|credential|({_KEY_KINDS})[_-]?key(?!word)|auth(?!or)|(^|_)pin$"
)
# These name a secret only if they hold text: `high_pass=0.5` is none.
_SECRET_TEXT_NAME = (
    r"(?i)(^|[_.-]|db|user|admin)(pass|pw|passphrase|passcode|creds?|cookie)$|(?-i:[a-z]Pass)$"
)
# Each name that those two match has one of these. Compiling them takes as long as planning 50 tasks.
_STEMS = ("token", "secret", "pass", "pw", "cred", "key", "auth", "pin", "cookie")
# These do only if they hold a user and a password, as a pair.
_LOGIN_NAME = r"(?i)(^|_)(log_?[io]n|account|conn|connection)(_(info|details|args))?$"
# A password by its place: in a URL, a connection string, a query, a command, SQL or a header.
_PASSWORD = (
    r"://[^/\s:@]*:(?P<login>(?!\d+[/?])\S+)@"
    r"|(?i:(?:(?<=%3B)|(?<![a-z0-9/]))(?:(?<!old)pwd|passw(?:or)?d|secret|token|api_?key|accountkey|sig|signature)"
    r"(?:=|%3D))(?P<field>\{[^}]*\}|(?!/|None\b)[^\s;&'\"<,)]+)"
    r"|(?<![\w/.])\w+/(?P<oracle>[^\s/@]+)@(?://)?[\w.-]+:\d"
    r"|(?i:--(?:password|token|secret|api-key)['\"]?,? ['\"]?|\b(?:password|identified by|\w*secret\w*) \\?')"
    r"(?P<after>[^\s'\"\\]{4,})"
    r"|(?<![\w-])(?:-u|--user)['\"]?,? ['\"]?[^\s'\":]+:(?P<pair>[^\s'\"]+)"
    r"|Bearer (?P<bearer>[^\s'\"]{8,})"
)
URL_LOGIN = r"(?<=://)([^/?\s:]*)(?::([^/?\n]*))?@"  # the user, then the password
# A password that was not escaped may hold / and @. What looks like a port followed by a path is none.
_LOOSE_LOGIN = r"(://[^/:\[]*):(?!\d+/|:)(.*)@"
_TOKEN = r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{18,}"
# A comment or a string. In a traceback's excerpt, a string may have no end.
_LITERAL = (
    r"""(?s)#[^\n]*|(\"\"\"|''')(?:\\.|.)*?(?:\1|\Z)"""
    r"""|(?<=[fF])(["'])(?:\\.|\{[^{}\n]*\}|(?!\2)[^\n])*\2|(["'])(?:\\.|(?!\3)[^\n])*\3?"""
)
# A quoted word that mixes cases and digits, as a password does and a name or a path seldom does.
_MADE_UP_WORD = r"""["'](?=.*[a-z])(?=.*[A-Z!@#&*])(?=.*\d)[^\s./_{}%\\-]{8,}["']"""
_NAME_BEFORE = r"""([\w-]+)["']?\]?(?:\s*:\s*[\w| ]+?)?\s*[=:,]\s*[bfr]?$"""
# As a printed dict, JSON or a dataclass spells it.
_NAMED_TEXT = (
    r"""(?<![\w-])(?P<name>[\w-]{1,60})["']?(?:: ?| ?= ?)b?(?P<quote>["'])(?P<text>[^\n]{0,500}?)(?P=quote)"""
)
# As YAML, an INI file or a Series does.
_NAMED_WORD = r"""(?<![\w-])(?P<name>[\w-]{1,60})(?: ?[:=] *|  +)(?P<text>[^\s"'{\[]\S{0,500})(?<!:)(?!\S)"""
# In a file of settings, whatever its format: a name, and the first word or quoted text after it.
_SETTING = (
    r"""(?<![\w/-])(?P<name>[\w-]{1,60})(?=["']?(?:\s*(?P<sign>[:=>])\s*(?:[>|][-+]?\s+)?| +)"""
    r"""(?P<text>"[^"\n]*"|'[^'\n]*'|[^\s<]+))"""
)
_SETTINGS_FILE = r"(\.(ini|cfg|co?nf|ya?ml|toml|json|xml|properties|env)|pgpass|netrc)$"
_MOST_FILES = 8
_IN_A_COMMAND = r"(?<=['\s]-p)[^\s']{6,}"  # MySQL's password
# A key may go by any name in a URL's query, so only short values, numbers and dates stay.
_QUERY, _QUERY_VALUE = r"\?[\w.%\[\]-]+=[^\s'\"<>)]+", r"(?<==)(?![\d.,:-]+(?:&|$))[^&]{6,}"
_AFTER_A_LOGIN = r"""(?i)auth(?: ?= ?\w*)?\((?:["'][^"']*["']|\w+), ?$"""
_SHORTEST = 6
_MOST_ITEMS = 200


def is_secret_name(name: str) -> bool:
    """Whether text that is kept under this name is a secret."""
    return _has_a_stem(name) and bool(re.search(_SECRET_NAME, name) or re.search(_SECRET_TEXT_NAME, name))


def _has_a_stem(name: str) -> bool:
    return not name.isascii() or any(map(name.lower().__contains__, _STEMS))


def is_secret(name: str, value: Any) -> bool:
    """Whether the whole of a value is to be hidden, going by its name."""
    if isinstance(value, tuple | list) and re.search(_LOGIN_NAME, name):
        return True
    is_text = isinstance(value, str | bytes | tuple | list | dict)
    return is_secret_name(name) if is_text else _has_a_stem(name) and bool(re.search(_SECRET_NAME, name))


def _name_of_items(name: str, items: Any) -> str:
    return "password" if is_secret(name, items) else name


def without_passwords(text: str) -> str:
    def hide(found: re.Match[str]) -> str:
        start, end = found.span(found.lastgroup or 0)
        return text[found.start() : start] + HIDDEN + text[end : found.end()]

    return re.sub(_PASSWORD, hide, text)


def without_secrets(url: str) -> str:
    """A path or URL fit to be shown: no password, and no query, which can hold a token."""
    return re.sub(_LOOSE_LOGIN, r"\1:***@", url).partition("?")[0] if "://" in url else url


def hide_secrets(text: str, url: str, options: dict[str, Any] | None = None) -> str:
    """A library's message about `url`, which may quote it whole or in parts."""
    secrets = [password for login in (_LOOSE_LOGIN, URL_LOGIN) for _, password in re.findall(login, url)]
    secrets.append(url.partition("?")[2] if "://" in url else "")
    named = [("password", form) for secret in secrets for form in (secret, unquote(secret))]
    return scrub(text.replace(url, without_secrets(url)), [*named, *(options or {}).items()])


def _passwords_in(text: str) -> list[str]:
    return [found[found.lastgroup or 0] for found in re.finditer(_PASSWORD, text)]


def has_passwords(columns: Iterable[Any]) -> bool:
    """Of a table. A column called `token` or `pass` is more often data."""
    return any(
        re.search(r"(?i)passw|secret\b|(api|access|private|secret)[ _-]?key", str(name)) for name in columns
    )


def holds_secret(text: str) -> bool:
    """Whether a value, as Python spells it, has a password, a token, or a key that is named like one."""
    if re.search(_PASSWORD, text) or re.search(_TOKEN, text):
        return True
    return any(map(is_secret_name, re.findall(r"""([\w-]+)(?:["'][:,] ?|=)["']""", text)))


def parameter_text(name: str, value: Any, text: str) -> str:
    """`text` spells the parameter's value. Gives what may be shown of it."""
    if is_secret(name, value):
        return HIDDEN
    text = without_passwords(_without_secret_literals(text) if not isinstance(value, str) else text)
    text = re.sub(_NAMED_TEXT, _hidden_if_secret, text)
    return re.sub(_TOKEN, lambda token: token[0][:4] + HIDDEN, text)


def column_value(name: str, value: Any, hidden: dict[str, str]) -> Any:
    """A parameter as a column of stacked outputs. Secrets are numbered, so that rows can be told apart."""
    if type(value) is dict:
        return {key: column_value(str(key), item, hidden) for key, item in value.items()}
    if type(value) in (list, tuple):
        name = "password" if _passwords_in(repr(value)) else _name_of_items(name, value)
        return type(value)(column_value(name, item, hidden) for item in value)
    if not isinstance(value, str):
        return value
    is_a_word = value.isalpha() and len(value) < 16 and not re.search("(?i)passw|pwd|secret", name)
    if is_secret_name(name) and not is_a_word:  # `token="the"` is data
        return hidden.setdefault(value, f"{HIDDEN}{len(hidden) or ''}")
    return without_passwords(value)


def quotable(label: str, value: Any) -> str | None:
    """A global's value, if a reason may quote it. Text never is: any of it may be a token."""
    is_number = (
        value is None or type(value) in (bool, int, float) or type(value).__name__ in ("date", "float64")
    )
    if is_number and not is_secret(label, value) and not (isinstance(value, int) and abs(value) > 10**12):
        return str(value)
    return None


class _Literals:
    """The strings and comments of the code that this process has seen."""

    def __init__(self) -> None:
        self.harmless: dict[str, str] = {}  # by the mark that stands for each on disk
        self.secret: dict[str, str] = {}  # -> the name that it was given


def _secret_name_of(literal: re.Match[str]) -> str | None:
    line = literal.string[max(0, literal.start() - 80) : literal.start()]
    named = re.search(_NAME_BEFORE, line)
    if re.search(_AFTER_A_LOGIN, line):
        return "auth"
    if named and is_secret_name(named[1]) and len(literal[0]) > 2:
        return named[1]
    return (
        "secret" if holds_secret(literal[0]) or re.match(r"(?i)#.*(passw|secret|token)", literal[0]) else None
    )


def _without_secret_literals(text: str) -> str:
    return re.sub(_LITERAL, lambda found: f"'{HIDDEN}'" if _secret_name_of(found) else found[0], text)


def source_to_show(source: str) -> str:
    """Code for the screen, which a saved notebook keeps."""
    return source_restored(source_to_store(source))


def source_to_store(source: str) -> str:
    """Code with a mark in place of each string and comment, since any of them may be a password."""
    known = kernel[_Literals]

    def mark(found: re.Match[str]) -> str:
        if re.fullmatch(r"['#]<[0-9a-f]{8}>'?", found[0]):
            return found[0]
        digest = xxh32_hexdigest(found[0].encode(errors="replace"))
        stand_in = f"#<{digest}>" if found[0][0] == "#" else f"'<{digest}>'"
        if name := _secret_name_of(found):
            known.secret[found[0].strip("'\"")] = name
        elif not re.fullmatch(_MADE_UP_WORD, found[0]):
            known.harmless[stand_in] = found[0]
        return stand_in

    def mark_number(found: re.Match[str]) -> str:
        return (
            f"{found[1]}{found[2]}'<{xxh32_hexdigest(found[3].encode())}>'"
            if is_secret(found[1], 0)
            else found[0]
        )

    return re.sub(r"\b(\w+)( ?= ?)(\d{4,})\b", mark_number, re.sub(_LITERAL, mark, source))


def source_restored(stored: str) -> str:
    """Stored code or a stored traceback, with the harmless strings that this process knows put back."""
    known = kernel[_Literals].harmless
    return re.sub(
        r"'<[0-9a-f]{8}>'|#<[0-9a-f]{8}>",
        lambda mark: known.get(mark[0]) or (f"'{HIDDEN}'" if mark[0][0] == "'" else f"# {HIDDEN}"),
        stored,
    )


def traceback_to_store(text: str) -> str:
    """A traceback whose lines of code have passed through `source_to_store`."""
    return re.sub(
        r"(?m)(^[ |]*  (?:File|Cell) .*\n)((?:[ |]*    .*\n)+)",
        lambda frame: frame[1] + source_to_store(frame[2][:-1]) + "\n",
        text,
    )


def _variables_and_literals() -> list[tuple[str, str]]:
    variables = [item for item in os.environ.items() if item[0] not in ("PWD", "OLDPWD")]
    return variables + [(name, literal) for literal, name in list(kernel[_Literals].secret.items())]


def _spellings(secret: str) -> list[str]:
    """As it is, and as a URL, a shell, JSON or `repr` quotes it, once or twice. The longest come first."""
    found = {
        secret,
        shlex.quote(secret),
        *(each(secret, "", errors="replace") for each in (quote, quote_plus)),
    }
    for _ in range(2):
        found |= {
            text
            for each in found
            for text in (repr(each)[1:-1], repr(f'"{each}')[2:-1], json.dumps(each)[1:-1])
        }
    return sorted({*found, *_in_base64(secret)}, key=len, reverse=True)


def _in_base64(secret: str) -> list[str]:
    """As an HTTP login has it, after a user's name of any length, less the letters at its ends."""
    data = secret.encode(errors="replace")
    wholes = [data[skip : len(data) - (len(data) - skip) % 3] for skip in range(3)]
    return [base64.b64encode(whole).decode() for whole in wholes if len(whole) >= _SHORTEST]


def scrub(text: str, named: Iterable[tuple[str, Any]] = ()) -> str:
    """A log or a message, with each secret among these values, the environment and the code taken out."""
    pending = [(name, value, 0) for name, value in [*named, *_variables_and_literals()]]
    for name, value, depth in pending:
        if isinstance(value, str):
            for secret in _secrets_in(name, value) if len(value) < 10_000 else ():
                for spelling in _spellings(secret) if len(secret) >= _SHORTEST else ():
                    text = text.replace(spelling, f"<{name}>")
        elif depth < 3:
            inner = value if type(value) is dict else getattr(value, "__dict__", None)
            if isinstance(value, list | tuple) and len(value) < _MOST_ITEMS:
                pending += [(_name_of_items(name, value), item, depth + 1) for item in value]
            elif isinstance(inner, dict) and len(inner) < _MOST_ITEMS and not hasattr(value, "__spec__"):
                pending += [(f"{name}.{key}", item, depth + 1) for key, item in list(inner.items())]
    text = re.sub(_IN_A_COMMAND, HIDDEN, text)
    text = re.sub(_QUERY, lambda query: re.sub(_QUERY_VALUE, HIDDEN, query[0]), text)
    return without_passwords(
        re.sub(_NAMED_WORD, _hidden_if_secret, re.sub(_NAMED_TEXT, _hidden_if_secret, text))
    )


def secrets_in_files(reads: Iterable[str]) -> list[str]:
    """Those in the files of settings among some reads."""
    paths = [read[5:] for read in reads if read.startswith("file:")]
    paths = [path for path in paths if re.search(_SETTINGS_FILE, path) or _is_secret_file(path)]
    found = []
    for path in filter(os.path.isfile, paths[:_MOST_FILES]):
        content = apart.beginning(os.path.abspath(path)).decode(errors="replace")
        items = [item for item in re.finditer(_SETTING, content) if _is_secret_setting(item)]
        by_spaces = path.endswith(("netrc", "conf"))  # elsewhere, "secret garden" is only words
        found += [item["text"].strip("'\"") for item in items if item["sign"] or by_spaces]
        found += re.findall(r"(?m)^(?:[^:\n#]*:){4}(.+)", content) * path.endswith("pgpass")
        found += _passwords_in(content)
        if _is_secret_file(path) and not re.search(_SETTINGS_FILE, path):
            found += [word[:500] for word in [content.strip(), *content.split()[:_MOST_ITEMS]]]
    return [each for each in found if len(each) >= _SHORTEST]


def without_those_in_files(text: str, reads: Iterable[str]) -> str:
    """A parser's error may quote any piece of a password in the file of settings that it was reading."""
    for value in secrets_in_files(reads):
        for length in range(len(value), _SHORTEST - 1, -1):
            text = text.replace(value[:length], HIDDEN).replace(value[-length:], HIDDEN)
    return text


def _is_secret_setting(item: re.Match[str]) -> bool:
    is_a_key = item["name"].lower().endswith("key") and re.search(_TOKEN, item["text"])
    return bool(is_a_key) or is_secret_name(item["name"])


def _is_secret_file(path: str) -> bool:
    """By its name, or as a small text that only its owner may read, such as an SSH key."""
    name = os.path.basename(path).removesuffix(".txt")
    if is_secret_name(name):
        return True
    with suppress(OSError):
        status = os.stat(path) if re.fullmatch(r"\.?[^.]+(\.pem|\.key)?", name) else None
        return bool(status and not status.st_mode & 0o044 and status.st_size < 8000)
    return False


def _hidden_if_secret(item: re.Match[str]) -> str:
    is_secret_text = (
        is_secret_name(item["name"]) and len(item["text"]) >= _SHORTEST and item["text"][0] != "<"
    )
    return item[0].replace(item["text"], HIDDEN) if is_secret_text else item[0]


def _secrets_in(name: str, value: str) -> list[str]:
    is_long_key = name.upper().endswith("KEY") and len(value) > 15
    is_whole = is_secret_name(name) or is_long_key or (re.search(_TOKEN, value) and not os.path.isabs(value))
    return [value] * bool(is_whole) + _passwords_in(value)


def known_secrets(named: Iterable[tuple[str, Any]]) -> list[str]:
    """The secrets among these values, the environment and the code that this process has seen."""
    texts = [
        each
        for each in [*named, *_variables_and_literals()]
        if type(each[1]) is str and len(each[1]) < 10_000
    ]
    return sorted({secret for each in texts for secret in _secrets_in(*each) if len(secret) >= _SHORTEST})


def holds_marked_secret(pickled: Any) -> bool:
    """Whether a pickle holds a value that its own class or header calls a secret."""
    return re.search(rb"\x8c.Secret(Str|Bytes)\x94|PRIVATE KEY-----", pickled, re.S) is not None


def occurs_in(memory: Any, secrets: list[str]) -> bool:
    """Whether some bytes hold any of these texts, as a pickle, Arrow or NumPy would spell it."""
    spellings = [each.encode(code, "surrogatepass") for each in secrets for code in ("utf-8", "utf-32-le")]
    spellings += [each.encode() for secret in secrets for each in _in_base64(secret)]
    view, longest, step = memoryview(memory).cast("B"), max(map(len, spellings)), 1 << 20
    chunks = (bytes(view[at : at + step + longest]) for at in range(0, len(view), step))
    return any(spelling in chunk for chunk in chunks for spelling in spellings)
