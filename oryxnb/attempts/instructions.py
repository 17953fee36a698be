"""What every attempt at one class's tasks needs to know, here or in a worker."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.distributions import third_party
from oryxnb.kernel import kernel
from oryxnb.store.storage import Storage
from oryxnb.tasks.functions import TaskFunction
from oryxnb.tasks.spec import Spec
from oryxnb.tracking import servers
from oryxnb.tracking.streams import Seeds
from oryxnb.tracking.texts import texts_in

_PLANNERS = {"Workflow", "WorkflowMulti", "runLoad", "runIt", "runIterConcat"}
_WIRING_METHODS = {"requires", "deps", "clone_parent", "clone_parents"}
ENVIRONMENT = {"environ", "getenv"}
TIMES = {"st_mtime", "st_mtime_ns", "st_size", "st_ctime", "getmtime", "getsize", "getctime"}
_TAKE_ABSENCE = {"FileNotFoundError", "OSError", "IOError", "IOException", "Exception", "imread"}
_WRITER = (
    r"write|sink|dump|export|save.|copy|Writer|^File$|^Dataset$|^to_(?!numpy|list|dict|frame|datetime|pandas)"
)
# Through these, code that uses no library may still open files that Python does not hear of.
_GO_ROUND_PYTHON = {"subprocess", "ctypes", "pickle", "dbm", "shelve", "importlib", *servers.POOLS}


class Instructions(NamedTuple):
    outputs: tuple[str, ...]
    format: str
    in_memory: bool
    timeout: float | None
    ignored: tuple[str, ...]
    modules: frozenset[str]  # the libraries that its code reaches
    goes_round_python: bool
    uses_the_shell: bool
    imports_by_name: bool
    uses_tasks: bool  # other ones, and so needs the notebook's classes and records
    may_draw: bool
    may_connect: bool  # through Python's own modules
    reads_times: bool
    writes_files: bool
    takes_absence: bool
    names_project: bool
    unseen_parameters: frozenset[str]
    texts: list[str]  # that may name files
    variables: list[str]  # of the environment, which it may read in another process
    files: tuple[str, ...]  # behind the values that it reaches, and those given to `track=`
    databases: tuple[str, ...]
    client: str | None  # a library that reaches servers unheard
    probes: dict[tuple[str, int], tuple[str, str | None]]  # by place: a `track` call's key, and its obstacle
    caches: list[Any]
    generators: list[Any]
    seeds: dict[str, str]
    flows: Any
    storage: Storage
    echo: bool
    is_alone: bool = True  # in its process
    shared_file: str | None = None  # in which workers tell one another what they open


def instructions_for(
    spec: Spec, fingerprint: Fingerprint, storage: Storage, flows: Any, echo: bool
) -> Instructions:
    slots, mentions = fingerprint.watched.values(), fingerprint.mentions
    values = [slot.value for slot in slots]
    texts = fingerprint.strings + [text for slot in slots if slot.key[0] for text in texts_in(slot.held)]
    uses_the_shell = "get_ipython" in mentions and bool(mentions & {"system", "getoutput"})
    starts_programs = bool(mentions & {"system", "popen", "getoutput"})
    return Instructions(
        outputs=spec.outputs,
        format=spec.format or "",
        in_memory=spec.in_memory,
        timeout=spec.timeout,
        ignored=spec.ignore_files + spec.ignore_globals,
        modules=frozenset(third_party(fingerprint.modules)),
        goes_round_python=starts_programs or not _GO_ROUND_PYTHON.isdisjoint(fingerprint.modules),
        uses_the_shell=uses_the_shell,
        imports_by_name=fingerprint.imports_by_name,
        uses_tasks=_uses_tasks(spec, fingerprint),
        may_draw=bool(fingerprint.modules & {"random", "_random", "statistics"}),
        may_connect=starts_programs
        or not (servers.PYTHON_CLIENTS | {"subprocess"}).isdisjoint(fingerprint.modules),
        reads_times=bool(mentions & TIMES),
        writes_files=any(re.search(_WRITER, name) for name in mentions),
        takes_absence=bool(mentions & _TAKE_ABSENCE),
        names_project=any(value.names_project for value in values)
        or bool(mentions & {"cwd", "getcwd", "abspath", "resolve", "absolute"}),
        unseen_parameters=frozenset(spec.parameters.keys() - spec.arguments if spec.arguments else ()),
        texts=texts,
        variables=[text for text in texts if re.fullmatch(r"[A-Z][A-Z\d_]+", text)]
        if mentions & ENVIRONMENT
        else [],
        files=(*spec.tracked_paths, *(path for value in values for path in value.files)),
        databases=tuple(path for value in values for path in value.databases),
        client=servers.client_among(fingerprint.modules, texts)
        if not any(v.databases for v in values)
        else None,
        probes={
            (function.__code__.co_filename, line): (key, probe.obstacle)
            for key, (probe, function) in fingerprint.probes.items()
            for line in probe.lines
        },
        caches=_distinct(each for value in values for each in value.caches),
        generators=_distinct(each for value in values for each in value.generators),
        seeds=dict(kernel[Seeds]),
        flows=flows if "flows" in mentions else None,
        storage=storage,
        echo=echo,
    )


def _uses_tasks(spec: Spec, fingerprint: Fingerprint) -> bool:
    has_self = spec.cls.run is not TaskFunction.run
    return (
        fingerprint.uses_tasks
        or not _PLANNERS.isdisjoint(fingerprint.mentions)
        or (has_self and not _WIRING_METHODS.isdisjoint(fingerprint.attributes))
        or "clone" in fingerprint.own_attributes  # libraries have a `clone` too
    )


def _distinct(items: Any) -> list[Any]:
    return list({id(item): item for item in items}.values())
