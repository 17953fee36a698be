"""The records of a store at a URL. Look-ups read the local copy; changes go to the bucket, and then to it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from oryxnb.errors import StoreError
from oryxnb.fingerprint.values import digest_text
from oryxnb.store.batches import Batch, Batches, TeamUse, record_id
from oryxnb.store.bucket import RefusedError, at_once
from oryxnb.store.bucket_files import BucketFiles
from oryxnb.store.location import Location, make_folder
from oryxnb.store.portable import for_the_team
from oryxnb.store.records import RunRecord, Use, read_listing, write_listing
from oryxnb.store.replica import Replica
from oryxnb.store.storage import Storage

MOST_BATCHES = 20  # which a new machine reads in two rounds of requests
_INLINE_BYTES = 1024  # everyone downloads every record, so only an output of about its size goes in one
_MOST_TRIES = 10


class SharedDatabase(Replica):
    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._batches, self._files = Batches(location), BucketFiles(location)
        self.fetch()
        if not self._batches.sizes:
            self._batches.bucket.check()

    def fetch(self) -> bool:
        """Bring the copy up to date. Says whether there was anything new."""
        has_news = False
        for _ in range(_MOST_TRIES):
            seen = self._held("batch")  # first, since another kernel here may add one meanwhile
            self._batches.look()
            wanted = sorted(self._batches.sizes.keys() - seen)
            found, gone = self._batches.read(wanted), seen - self._batches.sizes.keys()
            is_whole = len(found) == len(wanted)
            if found or gone:
                self._take_in(found, gone if is_whole else ())
            has_news |= bool(found)
            if is_whole:
                return has_news
        raise StoreError("The bucket's records keep being replaced while they are read. Try again.")

    def _publish(self, batch: Batch) -> None:
        self._take_in({self._batches.write(batch): batch})
        if len(self._batches.sizes) > MOST_BATCHES:
            with suppress(StoreError):  # it only saves time, and a later writer will try again
                self._merge_small_batches()

    def _merge_small_batches(self) -> None:
        sizes = self._batches.sizes
        # Credentials that can't delete leave the parts of earlier merges behind.
        names = sorted(sizes.keys() - self._held("replaced"), key=sizes.__getitem__)
        if len(names) > MOST_BATCHES:
            # Leaving out the large ones keeps everyone from downloading the whole store again and again.
            while len(names) > MOST_BATCHES // 2 and sizes[names[-1]] > sum(
                map(sizes.__getitem__, names[:-1])
            ):
                names.pop()
            parts = self._batches.read(names)
            self._merge(list(parts), Batch.union(parts.values()))

    def _merge(self, names: list[str], whole: Batch) -> None:
        whole.replaces = sorted({*names, *(self._batches.sizes.keys() & whole.replaces)})
        self._take_in({self._batches.write(whole): whole})
        self._batches.delete(whole.replaces)
        self._take_in({}, whole.replaces)

    def share(
        self,
        records: Iterable[RunRecord],
        prepare: Callable[[RunRecord], RunRecord | None],
        use: Use | None = None,
        texts: Iterable[str] = (),
    ) -> None:
        """Upload those of these committed records that the bucket lacks, each after its outputs.

        `prepare` gives a record as the team is to have it, or None to keep it here.
        """
        tasks = {record_id(record): record.task for record in records}
        wanted = self._not_held("record", tasks)
        stored = {record_id(each): each for each in self._records_of({tasks[key] for key in wanted})}
        chosen = {
            key: shared
            for key in wanted & stored.keys()
            if (prepared := prepare(stored[key])) and (shared := for_the_team(prepared, self.location))
        }
        batch = Batch(
            resets=self._unshared_resets("reset_tasks", "reset"),
            undone=self._unshared_resets("undone", "undone"),
        )
        for key, sent in zip(chosen, self._send([stored[key] for key in chosen]), strict=True):
            batch.records[key] = chosen[key]._replace(listing=sent.listing, blob=sent.blob)
        self._add_code(batch, texts)
        if use and use.records != "[]":
            user = self._team_name(use.user)
            noted, before = self._team_use(user, use.roots)
            if before != use.records:
                batch.note_use(TeamUse(user, use.roots, max(time.time_ns(), noted + 1), use.records))
        if batch != Batch():
            self._publish(batch)
            self._note_sent(batch.records.values())

    def _send(self, records: list[RunRecord]) -> list[RunRecord]:
        storage = Storage(self.location)
        spilled = [storage.spill(each) if len(each.blob or b"") > _INLINE_BYTES else each for each in records]
        # Noted before the upload, so that one which is cut off is taken up again under the same names.
        self._relist([new for new, old in zip(spilled, records, strict=True) if new is not old])
        sent = at_once(self._uploaded, spilled)
        self._relist([each for each in sent if each.blob is None])
        return sent

    def _uploaded(self, record: RunRecord) -> RunRecord:
        if record.blob is not None:
            return record
        return record._replace(listing=write_listing(tuple(map(self._files.send, record.outputs))))

    def _note_sent(self, records: Iterable[RunRecord]) -> None:
        for output in [output for record in records for output in record.outputs if output.file]:
            self._files.copies.note_sent(output)

    def _add_code(self, batch: Batch, texts: Iterable[str]) -> None:
        """What lets a colleague compare the code of a batch's records with their own."""
        codes = self._not_held("text", {record.code for record in batch.records.values()})
        manifests = [json.loads(text) for text in map(self.text, codes) if text]
        parts = {digest for manifest in manifests for digest in manifest["parts"].values()}
        wanted = codes | self._not_held("text", {*parts, *texts})
        batch.texts = {digest: text for digest in wanted if (text := self.text(digest))}

    def _team_name(self, user: str) -> str:
        """Login names and paths recur across machines, so each copy of the records has a random name."""
        if not (machine := os.environ.get("ORYXNB_MACHINE")):
            path = Path(self.location.records, "machine")
            if not path.exists():
                make_folder(path.parent)
                path.write_text(os.urandom(16).hex())
            machine = f"{path.read_text()} {path}"  # a copy of the project has the file too
        elif user.startswith("kernel "):  # such as pytest, which would otherwise be a new user in each job
            user = ""
        return digest_text(f"{machine} {user}")

    def uses(self) -> list[tuple[str, list[int]]]:
        own = {(self._team_name(user), roots) for user, roots in self._read("SELECT user, roots FROM uses")}
        others = [use for use in self._team_uses() if (use.user, use.roots) not in own]
        return super().uses() + [(use.user, json.loads(use.records)) for use in others]

    def reset(self, tasks: Iterable[str]) -> None:
        # Unlike any other machine's number, and above all that are known, whatever the clocks say.
        query = "SELECT max(reset) FROM (SELECT reset FROM reset_tasks UNION ALL SELECT reset FROM undone)"
        last = max([reset or 0 for (reset,) in self._read(query)], default=0)
        number = max(time.time_ns(), last + 1) + int.from_bytes(os.urandom(2))
        self._publish(Batch(resets={(task, number) for task in tasks}))

    def undo_reset(self, reset: int) -> None:
        undone = self._read("SELECT task, reset FROM reset_tasks WHERE reset = ?", reset)
        self._publish(Batch(undone=set(undone)))

    def _shared_runs(self, runs: Iterable[tuple[str, int]]) -> set[tuple[str, int]]:
        named = {f"{made} {task}": (task, made) for task, made in runs}
        return {named[name] for name in named.keys() - self._not_held("run", named)}

    def move_out(self, record: RunRecord) -> None:
        super().move_out(record)
        if self._shared_runs([(record.task, record.created_ns)]):
            with suppress(RefusedError):  # a reader gets the path of the copy
                record = self._uploaded(record)
                self._publish(Batch(spilled={(record.task, record.created_ns, record.listing)}))
                super().move_out(record)
                self._note_sent([record])

    def retract(self, record: RunRecord) -> None:
        if runs := self._shared_runs([(record.task, record.created_ns)]):
            self._publish(Batch(removed=runs))
        super().retract(record)

    def remove(self, ids: list[int]) -> None:
        doomed, holdings = set(ids), self.inventory()
        runs = {(each.task, each.created_ns) for each in holdings if each.row in doomed}
        runs -= {(each.task, each.created_ns) for each in holdings if each.row not in doomed}
        if runs := self._shared_runs(runs):
            self._publish(Batch(removed=runs))
        super().remove(ids)

    def sweep(self) -> None:
        """Delete the files of removed results, and then their records, so that a gc cut short is finished."""
        self._files.copies.trim(0)
        self.fetch()
        parts = self._batches.read(list(self._batches.sizes))
        whole = Batch.union(parts.values())
        listings = {(each.task, each.created_ns, each.listing) for each in whole.records.values()}
        dead = {each for each in listings | whole.spilled if each[:2] in whole.removed}
        if dead:
            outputs = {output for *_, listing in dead for output in read_listing(listing) if output.file}
            at_once(self._files.remove, list(outputs))
            whole.spilled -= dead
            whole.records = {
                key: each
                for key, each in whole.records.items()
                if (each.task, each.created_ns) not in whole.removed
            }
            self._merge(list(parts), whole)
