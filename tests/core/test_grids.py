"""Comparing the results of a grid of parameters, with function tasks."""

import pandas as pd
import pytest

import oryxnb


@pytest.mark.parametrize(("returned", "column"), [("depth / 2", "value"), ("{'auc': depth / 2}", "auc")])
def test_scores_stack_as_rows(nb, returned, column):
    nb(f"@task\ndef score(depth): return {returned}")
    nb("grid = oryxnb.WorkflowMulti(score, {'depth': [1, 2]})\ngrid.run()")
    assert nb("grid.outputLoadConcat()").to_dict("list") == {column: [0.5, 1], "depth": [1, 2]}


def test_what_is_no_row_is_refused(nb):
    nb("@task\ndef model(depth): return [{depth}]")
    nb("grid = oryxnb.WorkflowMulti(model, {'depth': [1, 2]})\ngrid.run()")
    with pytest.raises(oryxnb.OryxError, match="gave a value of type set"):
        nb("grid.outputLoadConcat()")


SCORE = "@task\ndef score(depth, seed=0): return {'auc': seed}"
SCORES = "@oryxnb.requires_each(score, depth={})\n@task\ndef scores(score): return score"


@pytest.mark.parametrize("workers", [1, 2])
def test_a_function_gets_a_fan_out_as_one_frame(nb, workers):
    nb(SCORE)
    nb(SCORES.format([1, 2]))
    nb(f"flow = Workflow(scores, dict(seed=7))\nflow.run(workers={workers})")
    assert nb("flow.outputLoad()").to_dict("list") == {"auc": [7, 7], "depth": [1, 2], "seed": [7, 7]}

    nb(SCORES.format([1, 3]))  # the same outputs, under other parameters
    assert nb("[each.task_family for each in flow.run().ran]") == ["score", "scores"]
    assert nb("flow.outputLoad()").depth.tolist() == [1, 3]

    nb(SCORE.replace("'auc': seed", "'auc': depth"))
    assert nb("flow.run()\nflow.outputLoad()").auc.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("decorator", "arguments", "message"),
    [
        ("requires(score)", "", r"write: def best\(score\)"),
        ("requires_each(score, depth=[1])", "rows", "needs an argument called score"),
        ("requires_each(score, depth=[1])", "score, depth", "combines every 'depth'"),
    ],
)
def test_a_decorator_that_does_not_fit_the_function_says_why(nb, decorator, arguments, message):
    nb(SCORE)
    with pytest.raises(oryxnb.GraphError, match=message):
        nb(f"@oryxnb.{decorator}\n@task\ndef best({arguments}): pass")


@pytest.mark.parametrize("default", ["[score(1), score(2)]", "{'shallow': score(1)}"])
def test_tasks_in_a_default_are_not_taken_for_a_parameter(nb, default):
    nb(SCORE)
    with pytest.raises(oryxnb.GraphError, match="requires_each"):
        nb(f"@task\ndef best(rows={default}): return rows")


def test_stacking_keeps_each_parameter_and_value_as_it_is():
    import pandas as pd

    from oryxnb.utils import concat_iter

    by_shop = pd.DataFrame({"n": [1, 2]}, pd.Index(["a", "b"], name="shop"))
    items = [
        (0, {"depth": None, "layers": [1, 2]}, {"score": 0.5, "loss": None}),
        (1, {"depth": 2**60 + 1, "layers": [3, 4]}, {"score": 1, "loss": 0.25}),
        (2, {"shop": "all"}, by_shop),
    ]
    with pytest.warns(UserWarning, match="shop_param"):
        stacked = concat_iter(items)
    assert stacked.depth[:2].tolist() == [None, 2**60 + 1]
    assert stacked.layers[:2].tolist() == [[1, 2], [3, 4]]
    assert stacked.score[:2].tolist() == [0.5, 1.0]
    assert stacked[["shop", "shop_param"]][2:].values.tolist() == [["a", "all"], ["b", "all"]]
    assert stacked.loss.dtype == float
    assert list(by_shop) == ["n"]


@pytest.mark.parametrize(
    ("output", "columns"),
    [
        ("pd.DataFrame({'v': [k]}, ['age'])", {"index": ["age"], "v": [1]}),
        ("pd.DataFrame({'v': [k]}, [pd.Timestamp(0)])", {"index": [pd.Timestamp(0)], "v": [1]}),
        ("pd.DataFrame({'index': [k]}, ['age'])", {"index_index": ["age"], "index": [1]}),
        ("pd.DataFrame({'v': [k]}, [['a'], [5]])", {"level_0": ["a"], "v": [1]}),
        ("pd.DataFrame({'v': [k]}, pd.Index([5], name='v'))", {"v_index": [5], "v": [1]}),
        ("pd.DataFrame({'v': [k]}).set_index('v', drop=False)", {"v": [1]}),
        ("pd.DataFrame({'v': [0, 0, k]}).query('v > 0')", {"v": [1]}),
        ("pa.table({'v': [k]})", {"v": [1]}),
        ("pl.DataFrame({'v': [k]})", {"v": [1]}),
        ("pl.LazyFrame({'v': [k]})", {"v": [1]}),
        ("[pl.Series('v', [k])]", {"v": [1]}),
    ],
)
def test_a_stack_keeps_labels_and_takes_other_libraries_tables(nb, output, columns):
    if "pl." in output:
        nb.names["pl"] = pytest.importorskip("polars")
    nb(f"import pandas as pd, pyarrow as pa\n@task\ndef A(k): return {output}")
    nb("@oryxnb.requires_each(A, k=[1])\n@task\ndef T(A): return A")
    assert nb.value().to_dict("list") == {**columns, "k": [1]}


def stacked(nb, *outputs):
    if "pl." in "".join(outputs):
        nb.names["pl"] = pytest.importorskip("polars")
    nb(f"import pandas as pd, pyarrow as pa\n@task\ndef A(k): return [{', '.join(outputs)}][k]")
    return nb(f"oryxnb.runIterConcat(A, dict(k={list(range(len(outputs)))}))")


@pytest.mark.parametrize(
    ("indexes", "labels"),
    [
        (["range(2022, 2024)"], [2022, 2023]),
        (["range(1, -1, -1)"], [1, 0]),
        (["range(2)", "[0, 5]"], [0, 1, 0, 5]),
        (["range(2)", "range(1)"], []),
    ],
)
def test_a_stack_keeps_the_labels_of_every_series_unless_all_only_count_rows(nb, indexes, labels):
    stack = stacked(nb, *(f"pd.Series(0.5, {index})" for index in indexes))
    assert list(stack.get("index", [])) == labels


@pytest.mark.parametrize("index", ["range(2023, 2025)", "[2019, 2023, 2024]", "range(1, 13)"])
def test_a_stack_warns_that_it_drops_a_frames_years_or_months(nb, index):
    with pytest.warns(UserWarning, match=r"drops the index of A\(k=0\).*rename_axis"):
        stacked(nb, f"pd.DataFrame(dict(v=1), {index})")
    assert stacked(nb, f"pd.DataFrame(dict(v=1), {index}).rename_axis('at')")["at"].tolist() == [*nb(index)]


@pytest.mark.parametrize(
    "outputs",
    [
        ["pl.DataFrame({'id': [ID, None]})"],
        ["pl.Series('id', [ID, None])"],
        ["pa.table({'id': [ID, None]})", "pa.table({'id': [1, None]})"],
        ["pa.table({'id': [ID]})", "pa.table({'id': [1, None]})"],
        ["pd.DataFrame({'id': [ID]})", "pd.DataFrame({'other': [1]})"],
        ["pd.DataFrame({'id': [ID]})", "pd.DataFrame({'id': [0.5]})"],
        ["pd.DataFrame({'id': [ID]})", "pd.DataFrame({'id': [2**63]})"],
        ["pd.DataFrame({'id': [ID]}, dtype='Int64')", "pd.DataFrame({'id': [0.5]})"],
        ["{'id': ID}", "{'other': 1}"],
        ["{'id': ID}", "{'id': 0.5}"],
        ["{'id': pd.Series([ID])[0]}", "{'id': None}"],
        ["{'id': ID}", "pd.DataFrame({'other': [1]})"],
    ],
)
def test_a_stack_rounds_no_whole_number(nb, outputs):
    nb("ID = 2**60 + 1")
    assert int(stacked(nb, *outputs).id[0]) == 2**60 + 1


def test_short_whole_numbers_with_gaps_stack_as_floats(nb):
    stack = stacked(nb, "pa.table({'a': [1, None]})", "pd.DataFrame({'b': [1]})")
    assert stack.a.dtype == stack.b.dtype == float


def test_a_swept_parameter_that_is_named_like_a_secret_labels_its_rows():
    @oryxnb.task
    def freq(token, password):
        return {"n": ["the", "cat", "the"].count(token)}

    stacked = oryxnb.runIterConcat(freq, {"token": ["the", "cat"], "password": ["hunter22"]})
    assert stacked.to_dict("list") == {"n": [2, 1], "token": ["the", "cat"]}
    changed = oryxnb.Workflow(freq, {"token": "the", "password": "hunter22"}).experiments().changed
    assert changed.tolist() == ["first run", "other parameters"]


SPLIT = "import pandas as pd\n@task(persists=['train', 'test'])\ndef split(fold): return {}"
GATHER = "@oryxnb.requires_each({0}, fold=[0, 1])\n@task\ndef board({0}): return {0}\noryxnb.runLoad(board)"
ITER = "oryxnb.runIterConcat(split, dict(fold=[0, 1]){})"
BY_CLASS = """
@oryxnb.requires_each(split, fold=[0, 1])
class Board(oryxnb.tasks.TaskPickle):
    def run(self): self.save(self.inputLoadConcat({}))
oryxnb.runLoad(Board)"""


@pytest.mark.parametrize("stack", [GATHER.format("split"), ITER.format(""), BY_CLASS.format("")])
@pytest.mark.parametrize("table", ["pd.DataFrame(dict(auc=[{}]))", "pd.Series([{}], name='auc')"])
def test_the_rows_of_several_outputs_say_which_they_are_from(nb, stack, table):
    nb(SPLIT.format(f"{table.format(9)}, {table.format(6)}"))
    expected = {"auc": [9, 6, 9, 6], "fold": [0, 0, 1, 1], "output": ["train", "test"] * 2}
    assert nb(stack).to_dict("list") == expected


def test_the_names_of_outputs_leave_a_column_called_output_alone(nb):
    nb(SPLIT.format("pd.DataFrame(dict(auc=[9])), pd.DataFrame(dict(output=[6]))"))
    stack = nb(ITER.format(""))
    assert stack.output_name.tolist() == ["train", "test"] * 2
    assert stack.output.dropna().tolist() == [6, 6]


@pytest.mark.parametrize("way", ["function", "shortcut", "class"])
def test_the_hint_for_outputs_that_do_not_stack_together_works(nb, way):
    nb(SPLIT.format("dict(auc=9), pd.DataFrame(dict(auc=[6]))"))
    first = {"function": GATHER.format("split"), "shortcut": ITER.format(""), "class": BY_CLASS.format("")}
    with pytest.raises(oryxnb.OryxError, match="'test' is a table, and 'train' is not") as caught:
        nb(first[way])
    hint = str(caught.value).rpartition("picks one: " if way == "function" else "one with ")[2].rstrip(".")
    mended = {
        "function": f"@task\n{hint}\n{GATHER.format('picked')}",
        "shortcut": ITER.format(f", {hint}"),
        "class": BY_CLASS.format(hint),
    }
    assert nb(mended[way]).to_dict("list") == {"auc": [6, 6], "fold": [0, 1]}
