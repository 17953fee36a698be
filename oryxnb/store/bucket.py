"""Objects under a URL. Every request that a store makes goes through here."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any, TypeVar

from oryxnb.errors import StoreError, import_extra
from oryxnb.store.database import store_error

_WITH_BUCKETS = ("s3", "s3a", "gs", "gcs", "az", "abfs", "oss")
_AT_ONCE = 10  # botocore's pool of connections
Item = TypeVar("Item")
Result = TypeVar("Result")


class RefusedError(StoreError):
    """The credentials don't allow this."""


class Bucket:
    """Names are relative to `url`. A missing object raises FileNotFoundError, and all else a StoreError."""

    def __init__(self, url: str) -> None:
        self.url, self._protocol = url, url.partition(":")[0]

    @cached_property
    def _system(self) -> Any:
        fsspec = import_extra("fsspec", "cloud", "A store at a URL")
        is_async = fsspec.get_filesystem_class(self._protocol).async_impl
        options = {"loop": _own_loop(os.getpid())} if is_async else {}
        return fsspec.url_to_fs(self.url, use_listings_cache=False, **options)[0]

    @contextmanager
    def _asking(self, is_a_change: bool = False) -> Iterator[Any]:
        try:
            yield self._system
        except (FileNotFoundError, ImportError):
            raise
        except PermissionError as error:
            advice = "To change the store, use credentials that may write to it and delete from it."
            raise RefusedError(f"{store_error(self.url, error)} {advice * is_a_change}".strip()) from error
        except Exception as error:  # each kind of remote storage has errors of its own
            raise store_error(self.url, error) from error

    def check(self) -> None:
        """Some file systems would create a bucket whose name was mistyped."""
        if self._protocol in _WITH_BUCKETS:
            name = self.url.split("/")[2]
            with self._asking() as system:
                exists = system.exists(name)
            if not exists:
                raise store_error(self.url, LookupError(f"there is no bucket {name!r} in reach"))

    def list(self, folder: str) -> dict[str, dict[str, Any]]:
        """What the file system says of each object in a folder, by its name there."""
        with suppress(FileNotFoundError), self._asking() as system:
            found = system.find(f"{self.url}/{folder}", detail=True)
            return {path.rpartition("/")[2]: info for path, info in found.items()}
        return {}

    def info(self, name: str) -> dict[str, Any]:
        with self._asking() as system:
            return system.info(f"{self.url}/{name}")  # type: ignore[no-any-return]

    def read(self, name: str, size: int | None = None) -> bytes:
        """Knowing the size saves a request."""
        with self._asking() as system:
            return system.cat_file(f"{self.url}/{name}", end=size)  # type: ignore[no-any-return]

    def write(self, name: str, content: bytes | str) -> None:
        """Store bytes, or the local file at a path. Nobody sees a part of it."""
        target = f"{self.url}/{name}"
        try:
            with self._asking(is_a_change=True) as system:
                first = target
                if self._protocol not in _WITH_BUCKETS:  # where an upload appears as it goes
                    system.makedirs(target.rpartition("/")[0], exist_ok=True)
                    first = f"{target}.{os.urandom(4).hex()}.tmp"
                if isinstance(content, str):
                    system.put_file(content, first)
                else:
                    system.pipe_file(first, content)
                if first != target:
                    system.mv(first, target)
        except FileNotFoundError as error:  # of the bucket
            raise store_error(self.url, error) from error

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._asking(is_a_change=True) as system:
            system.rm_file(f"{self.url}/{name}")


def at_once(request: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, for work that waits on the network."""
    from oryxnb.tables.threads import shared_out

    return shared_out(request, items, _AT_ONCE)


@cache
def _own_loop(process: int) -> Any:
    """On fsspec's own thread, a store's requests would be taken for those of a task that is running.

    Tracking passes over a thread that has one of our frames, so each thread here starts in one.
    """
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    class Resolvers(ThreadPoolExecutor):
        def submit(self, work: Any, /, *arguments: Any, **options: Any) -> Any:
            return super().submit(lambda: work(*arguments, **options))

    loop, started = asyncio.new_event_loop(), threading.Event()
    loop.set_default_executor(Resolvers(thread_name_prefix="oryx-bucket"))
    loop.call_soon(started.set)
    threading.Thread(target=lambda: loop.run_forever(), name="oryx-bucket", daemon=True).start()
    started.wait()
    return loop
