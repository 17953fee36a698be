"""What changes nothing reruns nothing, and edges come from the registry."""

import pytest
from cells import PRELUDE, script

import oryxnb


def test_fitted_models_are_the_same_after_use_and_after_a_restart():
    source = """
        import numpy as np
        from sklearn import feature_extraction, linear_model, model_selection, neighbors
        X, y = np.arange(40.0).reshape(-1, 1), np.arange(40) % 2
        words = feature_extraction.text.TfidfVectorizer().fit(["aa bb", "cc"])
        grid = model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": [1, 2]}, cv=2).fit(X, y)
        knn, stop = neighbors.KNeighborsClassifier().fit(X, y), list({"a", "b", "c", "d", "e"})
        @task
        def T(): return words.transform(["aa"]).sum(), grid.predict(X), knn.predict(X), "a" in stop
        first = len(oryxnb.run(T()).ran)
        words.transform(["bb"]), grid.predict(X), knn.predict(X)
        print(first, len(oryxnb.run(T()).ran))
    """
    assert [script(source, PYTHONHASHSEED=seed) for seed in "12"] == ["1 0", "0 0"]


def test_the_order_of_words_counts_where_it_is_seen(nb):
    nb("@task\ndef T(): return len(W), W[0]")
    for words in (["a", "b"], ["b", "a"]):
        nb(f"W = {words}")
        assert nb.value() == (2, words[0])


def test_moving_a_helper_to_a_module(nb, project):
    helper = "import math\nRATE = 2\nclass Scale:\n    def of(self, x): return math.floor(x * RATE)\n"
    helper += "def clean(x): return Scale().of(x)\n"
    body = "@task\ndef T(): return clean(RATE) + math.pi"
    nb(helper + body)
    nb.ran()
    (project / "helpers.py").write_text(helper)
    nb.restart()
    nb(f"import math\nfrom helpers import clean, RATE\n{body}")
    assert nb.ran() == []
    nb("RATE = 3")
    assert int(nb.value()) == 9


class TestAnAddedArgument:
    CELLS = """
        import numpy as np
        np.random.seed(0)
        @task
        def raw(path="a"{}): return path {}
        @task
        def mid(raw): return raw * 2, np.random.rand()
        @oryxnb.requires(mid)
        class T(tasks.TaskPickle):
            def run(self): self.save(self.inputLoad()[0])
    """

    def test_it_makes_new_tasks_which_draw_the_same_numbers(self, nb):
        nb(self.CELLS.format("", ""))
        drawn = nb.value("mid")
        nb(self.CELLS.format(", times=1", "* times"))
        assert nb.ran() == [f"{name}(path='a', times=1)" for name in ("raw", "mid", "T")]
        assert nb("Workflow(raw).history().version.tolist()") == [1]
        assert nb.value("mid") == drawn
        assert nb.value("mid") == nb.value("mid, path='empty'")
        assert nb.value("T, {'times': 2}") == "aaaa"
        nb(self.CELLS.format(", times=3", "* times"))
        assert nb.value() == "aaaaaa"

    def test_a_stack_gains_its_column(self, nb):
        nb("@task\ndef A(n): return n\n@oryxnb.requires_each(A, n=[1])\n@task\ndef T(A): return list(A)")
        nb.ran()
        nb("@task\ndef A(n, extra=0): return n")
        assert nb.value() == ["value", "n", "extra"]


def test_tasks_yielded_with_dates_survive_a_restart():
    source = """
        import datetime
        class Day(tasks.TaskJson):
            day = oryxnb.DateParameter()
            def run(self): self.save(self.day.day)
        class T(tasks.TaskJson):
            def run(self): self.save([each.load() for each in (yield [Day(datetime.date(2024, 1, 2))])])
        print(oryxnb.run(T()).ran)
    """
    assert [script(source), script(source)] == ["[Day(day=2024-01-02), T()]", "[]"]


def test_a_helper_named_in_a_formula_that_is_a_parameter(nb):
    nb(
        "import pandas as pd\n@task\ndef T(formula='@double(a)'): return "
        "pd.DataFrame({'a': [1]}).eval(formula)[0]"
    )
    for factor in (2, 5):
        nb(f"def double(x): return x * {factor}")
        assert nb.value() == factor


def test_a_file_that_a_module_read_as_it_was_imported(nb, project):
    (project / "conf.py").write_text("RATE = int(open('rate').read())")
    (project / "rate").write_text("1")
    nb("from conf import RATE\n@task\ndef T(): return RATE")
    assert nb.value() == 1
    (project / "rate").write_text("22")
    assert nb.value() == 22


def test_annotations_count_only_by_what_they_say(nb):
    cell = "import dataclasses\n@dataclasses.dataclass\nclass C:\n    a: {}\n"
    cell += "@task\ndef T(n: int = 1) -> str: return str(dataclasses.fields(C)[0].type), C.__annotations__"
    for kind in ("int", "float"):
        nb(cell.format(kind))
        assert kind in nb.value()[0]
        assert nb.ran() == []


class TestEdges:
    @pytest.mark.parametrize(
        "reader", ["%%oryx task total\nint(clean.a.sum())", "%%oryx sql total\nSELECT sum(a)::INT FROM clean"]
    )
    def test_a_name_that_holds_an_output_is_still_the_task(self, kernel, reader):
        kernel.run(f"%load_ext oryxnb\n{PRELUDE}import pandas as pd\nK = 1")
        kernel.run("@task\ndef clean(): return pd.DataFrame({'a': [K]})")
        kernel.run("clean = %oryx load clean")
        kernel.run(reader)
        kernel.run("K = 2\nanswer = %oryx load total")
        assert (
            kernel.value("int(pd.DataFrame(answer).iloc[0, 0]) if hasattr(answer, 'iloc') else answer") == 2
        )

    def test_a_cell_task_may_come_before_its_input(self, nb):
        nb("tasks.cell_task('T', 'raw + 1', globals())")
        nb("@task\ndef raw(): return 1")
        assert nb.value() == 2

    def test_an_argument_with_a_default_of_its_own_is_a_parameter(self, nb):
        nb("@task\ndef model(): return 1\n@task\ndef T(model='lgbm'): return model")
        assert (nb.ran(), nb.value()) == (["T(model='lgbm')"], "lgbm")

    @pytest.mark.parametrize("cell", ["del raw", "def raw(): return 5"])
    def test_a_name_stops_being_a_task(self, nb, cell):
        nb("@task\ndef raw(): return 1\n@task\ndef T(raw): return raw")
        assert nb.value() == 1
        nb(cell)
        with pytest.raises(oryxnb.ParameterError, match="needs the parameter 'raw'"):
            nb.ran()


def test_a_column_whose_dtype_prints_its_address(nb):
    """As a GeoDataFrame's does."""
    cells = """
    import pandas as pd
    from pandas.api.extensions import ExtensionArray, ExtensionDtype
    class Kind(ExtensionDtype):
        name, type = "kind", int
        construct_array_type = classmethod(lambda cls: Column)
    class Column(ExtensionArray):
        dtype = property(lambda self: Kind())
        def __init__(self, values): self.values = values
        def __len__(self): return len(self.values)
        def __getitem__(self, at): return Column(self.values[at]) if type(at) is slice else self.values[at]
        def copy(self): return Column(self.values[:])
    table = pd.DataFrame({"a": Column([1, 2])})
    @task
    def T(): return len(table)
    """
    nb(cells)
    nb.ran()
    kept = nb("table")  # so that the next dtype has another address
    nb.restart()
    nb(cells)
    assert nb.ran() == []
    assert len(kept) == 2
