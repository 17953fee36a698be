"""A URL without its password and its query, which is all of it that is stored or shown."""

from __future__ import annotations

import re
from typing import Any

from oryxnb.datasets.digests import digest_of
from oryxnb.datasets.errors import DatasetError
from oryxnb.fingerprint.secrets import URL_LOGIN, hide_secrets, is_secret_name

_LOGIN = re.compile(URL_LOGIN)
_BROKEN_LOGIN = re.compile(r"(?<!github)://[^/?:\[@]+:(?!\d*[/?]|:)[^/?#@]*[/?#].*@")  # github://org:repo
_QUERY = re.compile(r"\?(?:(?!::).)*")
_QUERY_IN_TEXT = re.compile(r"(://[^\s?]*)\?\S*")
_FIELD = re.compile(r"(?<=[?&])([^=&]*)=[^&]*")


def public_form(url: str) -> str:
    if _BROKEN_LOGIN.search(url) or any("::" in password for _, password in _LOGIN.findall(url)):
        raise DatasetError("The URL's password holds /, ?, # or ::. Write those as %2F, %3F, %23 and %3A%3A.")
    public = _QUERY.sub("", _LOGIN.sub("", url))
    if public == url:
        return url
    # ?id=1 and ?id=2 are different sources. A digest of a password would let it be guessed.
    plain = _FIELD.sub(lambda field: "" if is_secret_name(field[1]) else field[0], _LOGIN.sub(r"\1@", url))
    return f"{public}#{digest_of(plain)[:6]}"


def scrubbed(message: str, url: str, storage_options: dict[str, Any]) -> str:
    """A library's message about `url`. It may be stored, so it loses user names and other queries too."""
    for query in _QUERY.findall(url):
        message = message.replace(query, "") if query != "?" else message
    message = _QUERY_IN_TEXT.sub(r"\1", _LOGIN.sub("", message))
    return hide_secrets(message, url, storage_options)
