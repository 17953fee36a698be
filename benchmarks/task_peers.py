"""One library doing one piece of work, in a process of its own: prints the seconds and the answer.

Usage: task_peers.py LIBRARY SHAPE SIZE [CHANGED]. The clock starts once the imports are done, and
covers defining the pipeline, running it and loading the answer. Each library stores what it computes.
"""

import functools
import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet  # noqa: F401


def leaves(group, size, changed):
    """The numbers under one group of the hierarchy. `changed` swaps the very first for another."""
    return [-1 if changed and n == 0 else n for n in range(group * size, (group + 1) * size)]


def make_frame(rows):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "shop": pd.Series([f"shop {n}" for n in range(200)]).take(random.integers(200, size=rows)).array,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(365, size=rows), "D"),
            "units": random.integers(1, 20, size=rows),
            "price": random.gamma(2, 10, size=rows).round(2),
        }
    )


def refine(frame, stage):
    if stage == 1:
        return frame[frame.units > 1]
    if stage == 2:
        return frame.assign(revenue=frame.units * frame.price)
    if stage == 3:
        return frame.assign(tax=frame.revenue * 0.2)
    return frame.groupby("shop")[["revenue", "tax"]].sum().reset_index()


def total(frame):
    return round(float(frame.tax.sum()), 1)


def class_tasks(lib, small, large, fetch, shape, size, changed):
    """oryxnb, oryxflow and luigi share their way of declaring tasks."""

    class Leaf(small):
        n = lib.IntParameter()

        def run(self):
            self.save(self.n * 2)

    class Group(small):
        group = lib.IntParameter()
        changed = lib.BoolParameter()

        def requires(self):
            return [Leaf(n=n) for n in leaves(self.group, size, self.changed)]

        def run(self):
            self.save(sum(self.inputLoad()))

    class Top(small):
        changed = lib.BoolParameter()

        def requires(self):
            return [Group(group=group, changed=self.changed and group == 0) for group in range(size)]

        def run(self):
            self.save(sum(self.inputLoad()))

    class Step(small):
        depth = lib.IntParameter()
        side = lib.IntParameter()

        def requires(self):
            width = 2 if shape == "diamonds" and self.depth % 2 == 0 else 1
            return [Step(depth=self.depth - 1, side=side) for side in range(width) if self.depth]

        def run(self):
            self.save(sum(self.inputLoad()) + 1)

    class Stage(large):
        stage = lib.IntParameter()

        def requires(self):
            return [Stage(stage=self.stage - 1)] if self.stage else []

        def run(self):
            self.save(refine(self.inputLoad()[0], self.stage) if self.stage else make_frame(size))

    if shape == "frames":
        return total(fetch(Stage, {"stage": 4}))
    return (
        fetch(Top, {"changed": changed}) if shape == "hierarchy" else fetch(Step, {"depth": size, "side": 0})
    )


def with_oryxnb(oryxnb, *work, large="TaskPqPandas"):
    return class_tasks(oryxnb, oryxnb.tasks.TaskPickle, getattr(oryxnb.tasks, large), oryxnb.runLoad, *work)


def with_oryxflow(oryxflow, *work):
    """At its quickest: no code tracking, no event log, and snappy in place of gzip."""
    oryxflow.settings.code_version_auto = oryxflow.settings.events = oryxflow.settings.execution_summary = (
        False
    )

    class Snappy(oryxflow.tasks.TaskPqPandas):
        def save(self, data):
            super().save(data, compression="snappy")

    return class_tasks(oryxflow, oryxflow.tasks.TaskPickle, Snappy, oryxflow.runLoad, *work)


def with_luigi(luigi, *work):
    class Small(luigi.Task):
        write, read = staticmethod(pd.to_pickle), staticmethod(pd.read_pickle)

        def output(self):
            return luigi.LocalTarget(f"data/{self.task_id}")

        def save(self, value):
            with self.output().temporary_path() as path:
                self.write(value, path)

        def inputLoad(self):
            return [self.read(target.path) for target in self.input()]

    class Large(Small):
        write, read = staticmethod(pd.DataFrame.to_parquet), staticmethod(pd.read_parquet)

    def fetch(cls, params):
        luigi.build([cls(**params)], local_scheduler=True, log_level="ERROR")
        return cls.read(cls(**params).output().path)

    return class_tasks(luigi, Small, Large, fetch, *work)


def with_joblib(joblib, shape, size, changed):
    cache = joblib.Memory("data", verbose=0).cache

    @cache
    def leaf(n):
        return n * 2

    @cache
    def add(values, plus=0, side=0):
        return sum(values) + plus

    if shape == "hierarchy":
        return add([add([leaf(n) for n in leaves(group, size, changed)]) for group in range(size)])
    if shape == "frames":
        return total(functools.reduce(cache(refine), range(1, 5), cache(make_frame)(size)))
    values = []
    for depth in range(size + 1):
        values = [add(values, 1, side) for side in range(2 if shape == "diamonds" and depth % 2 else 1)]
    return values[0]


def named_functions(shape, size, changed):
    """The graph as functions that name their inputs, which is how Hamilton and pipefunc take it."""
    if shape == "frames":
        steps = {f"s{n}": ([f"s{n - 1}"], f"refine(s{n - 1}, {n})") for n in range(1, 5)}
        steps = {"s0": ([], f"make_frame({size})"), **steps}
    elif shape == "hierarchy":
        steps = {}
        for group in range(size):
            own = {f"l{group}_{at}": ([], f"{n} * 2") for at, n in enumerate(leaves(group, size, changed))}
            steps |= own | {f"g{group}": (list(own), f"sum([{', '.join(own)}])")}
        groups = [f"g{group}" for group in range(size)]
        steps["top"] = (groups, f"sum([{', '.join(groups)}])")
    else:
        steps, above = {}, []
        for depth in range(size + 1):
            names = [f"s{depth}_{side}" for side in range(2 if shape == "diamonds" and depth % 2 else 1)]
            steps |= dict.fromkeys(names, (above, f"sum([{', '.join(above)}]) + 1"))
            above = names
    kind = "pd.DataFrame" if shape == "frames" else "int"
    lines = [
        f"def {name}({', '.join(f'{each}: {kind}' for each in inputs)}) -> {kind}:\n    return {body}"
        for name, (inputs, body) in steps.items()
    ]
    Path("steps.py").write_text("\n".join(["from __main__ import make_frame, pd, refine", *lines]))
    sys.path.insert(0, ".")
    return importlib.import_module("steps"), list(steps)


def with_hamilton(driver, shape, module, names):
    answer = driver.Builder().with_modules(module).with_cache().build().execute(names[-1:])[names[-1]]
    return total(answer) if shape == "frames" else answer


def with_pipefunc(pipefunc, shape, size, changed, module=None, names=()):
    if shape == "hierarchy":

        @pipefunc.pipefunc("leaf", mapspec="n[i, j] -> leaf[i, j]")
        def double(n):
            return int(n) * 2

        @pipefunc.pipefunc("group", mapspec="leaf[i, :] -> group[i]")
        def add(leaf):
            return sum(leaf)

        @pipefunc.pipefunc("top")
        def add_all(group):
            return sum(group)

        functions, names = [double, add, add_all], ["top"]
        inputs = {"n": np.array([leaves(group, size, changed) for group in range(size)])}
    else:
        functions, inputs = [pipefunc.PipeFunc(getattr(module, name), name) for name in names], {}
    # It resumes only with equal inputs, so a changed leaf is a new run.
    options = {"run_folder": "data", "parallel": False, "resume": not changed, "show_progress": False}
    answer = pipefunc.Pipeline(functions).map(inputs, **options)[names[-1]].output
    return total(answer) if shape == "frames" else answer


def main(library, shape, size, changed=""):
    work = (shape, int(size), bool(changed))
    name = library.partition(" ")[0].lower()
    lib = importlib.import_module("hamilton.driver" if name == "hamilton" else name)
    if name == "hamilton":
        work = (shape, *named_functions(*work))
    elif name == "pipefunc" and shape != "hierarchy":
        work = (*work, *named_functions(*work))
    options = {"large": "TaskPickle"} if library == "oryxnb pickling" else {}
    start = time.perf_counter()
    answer = globals()[f"with_{name}"](lib, *work, **options)
    print(json.dumps([time.perf_counter() - start, int(answer) if shape != "frames" else answer]))


if __name__ == "__main__":
    main(*sys.argv[1:])
