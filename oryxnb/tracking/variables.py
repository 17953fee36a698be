"""The environment variables that tasks and local modules have set.

They are put back before their owner runs again, since `load_dotenv` and `setdefault` leave a set one alone.
"""

from __future__ import annotations

import os

from oryxnb.fingerprint.files import state_of
from oryxnb.fingerprint.values import digest_text
from oryxnb.kernel import kernel


class Owners(dict[str, dict[str, tuple[str | None, str]]]):
    """By a task's key or a module's path, and then by name: the value before, and the state that it left."""


def note(owner: str, before: dict[str, str | None]) -> dict[str, str]:
    """Once the owner has run. Gives a read for each variable."""
    own = kernel[Owners][owner] = {name: (old, state_of(f"variable:{name}")) for name, old in before.items()}
    return {f"set:{name}": state for name, (_, state) in own.items()}


def note_one(owner: str, name: str, value: str) -> None:
    """Just before it is set."""
    own = kernel[Owners].setdefault(owner, {})
    own[name] = (own[name][0] if name in own else os.environ.get(name), digest_text(value))


def is_in_place(owner: str, name: str, state: str) -> bool:
    """Either as the owner left it, or as another task has set it since."""
    now = state_of(f"variable:{name}")
    left = {each: own[name][1] for each, own in kernel[Owners].items() if name in own}
    return now == state or (left.get(owner) == state and now in left.values())


def put_back(owner: str) -> None:
    for name, (before, state) in kernel[Owners].pop(owner, {}).items():
        if state_of(f"variable:{name}") == state:
            os.environ.pop(name, None) if before is None else os.environ.update({name: before})
