"""The installed libraries: which one a module belongs to, what it requires, and its version.

`importlib.metadata` takes a quarter of a second to answer that, which is more than most plans do.
"""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from oryxnb.kernel import kernel

# pandas loads these when they are needed, and does not list them as required.
_ALSO_USED = {"pandas": ["pyarrow", "openpyxl", "python_calamine"]}
_STARTED = time.time()


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


class _Distribution:
    def __init__(self, folder: str, version: str) -> None:
        self.folder, self.version = folder, version

    @cached_property
    def installed(self) -> float:
        return os.stat(self.folder).st_ctime if os.path.exists(self.folder) else 0.0

    @cached_property
    def requires(self) -> list[str]:
        header = _read(os.path.join(self.folder, "METADATA")).partition("\n\n")[0]
        lines = [line for line in header.split("\nRequires-Dist: ")[1:] if "extra ==" not in line]
        return [_normal(re.split(r"[^\w.-]", line, maxsplit=1)[0]) for line in lines]

    def has(self, module: str) -> bool:
        files = "\n" + _read(os.path.join(self.folder, "RECORD"))
        return f"\n{module}/" in files or f"\n{module}." in files


class _Site:
    """One folder of `sys.path`."""

    def __init__(self, folder: str) -> None:
        self.changed, self.entries = 0, set[str]()
        with suppress(OSError):
            self.changed, self.entries = os.stat(folder).st_mtime_ns, set(os.listdir(folder))
        self.distributions: dict[str, _Distribution] = {}
        for entry in self.entries:
            if entry.endswith((".dist-info", ".egg-info")) and "-" in entry[:-9]:
                name, version, *_ = entry.rpartition(".")[0].split("-")
                self.distributions[_normal(name)] = _Distribution(os.path.join(folder, entry), version)
        self._owners: dict[str, list[str]] = {}

    def owners(self, module: str) -> list[str]:
        if module not in self._owners:
            known = self.distributions
            if not known or not any(entry.partition(".")[0] == module for entry in self.entries):
                self._owners[module] = []
            elif (name := _normal(module).lstrip("_")) in known:
                self._owners[module] = [name]
            else:
                others = sorted(known.keys() - self.entries)
                self._owners[module] = [name for name in others if known[name].has(module)]
        return self._owners[module]


class Installed:
    def __init__(self) -> None:
        self._sites: dict[str, _Site] = {}
        self._modules: dict[str, str] = {}  # of a distribution whose name is not its module's
        self._texts: dict[frozenset[str], str] = {}
        self._known: dict[str, str] = {}  # the version that each had when it was last asked for
        self.imported: dict[str, float] = {}  # when each module was, if since oryxnb

    def refresh(self) -> None:
        """Notice what `%pip install` has done."""
        self._texts.clear()
        for folder, site in list(self._sites.items()):
            with suppress(OSError):
                if site.distributions and os.stat(folder).st_mtime_ns != site.changed:
                    del self._sites[folder]

    def _site(self, folder: str) -> _Site:
        return self._sites.get(folder) or self._sites.setdefault(folder, _Site(folder))

    def _find(self, name: str) -> _Distribution | None:
        sites = (self._site(os.path.abspath(folder)) for folder in sys.path)
        return next((site.distributions[name] for site in sites if name in site.distributions), None)

    def owns(self, path: str) -> bool:
        """Whether pip put this file where it is, as `pip install --target` does outside site-packages."""
        for folder in filter(os.path.isabs, sys.path):
            if path.startswith(folder + os.sep):
                module = re.split(r"[/\\.]", path[len(folder) + 1 :], maxsplit=1)[0]
                site = self._site(folder)
                if any(site.distributions[name].has(module) for name in site.owners(module)):
                    return True
        return False

    def version(self, name: str) -> str:
        """What this process runs with. After an upgrade, that is the old one until a restart."""
        module = self._modules.get(name, name)
        if (distribution := self._find(name)) is None:
            if name not in self._known or module not in sys.modules:
                self._known[name] = _digest_of_package(name)
            return self._known[name]
        declared = getattr(sys.modules.get(module), "__dict__", {}).get("__version__")
        numbers = [re.findall(r"\d+", str(each))[:3] for each in (declared, distribution.version)]
        if isinstance(declared, str) and len(numbers[0]) == len(numbers[1]):
            return distribution.version if numbers[0] == numbers[1] else declared.replace(" ", "")
        if module in sys.modules and distribution.installed > self.imported.get(module, _STARTED):
            return self._known.get(name) or f"before-{distribution.version}"
        self._known[name] = distribution.version
        return distribution.version

    def versions_behind(self, modules: frozenset[str]) -> str:
        """Such as `numpy 2.4.6,pandas 3.1.2`: the libraries of these modules, and all that those require."""
        if modules not in self._texts:
            names = [name for module in third_party(modules) for name in self._owners(module)]
            for name in names:
                required = found.requires + _ALSO_USED.get(name, []) if (found := self._find(name)) else []
                names += [each for each in required if each not in names and self._find(each)]
            versions = {name: self.version(name) for name in sorted(names)}
            self._texts[modules] = ",".join(f"{name} {v}" for name, v in versions.items() if v != "none")
        return self._texts[modules]

    def _owners(self, module: str) -> list[str]:
        for folder in sys.path:
            if names := self._site(os.path.abspath(folder)).owners(module):
                self._modules.update(dict.fromkeys(names if len(names) == 1 else (), module))
                return names
        return [module]


def _digest_of_package(module: str) -> str:
    """For a library that was copied into place, and so has no version on record."""
    if (spec := PathFinder.find_spec(module)) is None:
        return "none"
    folders = map(Path, spec.submodule_search_locations or ())
    files = sorted(file for folder in folders for file in folder.rglob("*.py")) or [Path(spec.origin or "")]
    return xxh3_64_hexdigest("".join([_read(str(file)) for file in files]).encode())[:10]


def third_party(modules: Iterable[str]) -> list[str]:
    return sorted(set(modules) - sys.stdlib_module_names - {"oryxnb", "__main__", "None", ""})


def read_versions(text: str) -> dict[str, str]:
    return dict(each.split(" ") for each in text.split(",") if each)


def installed() -> Installed:
    return kernel[Installed]
