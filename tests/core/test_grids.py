"""Comparing the results of a grid of parameters, with function tasks."""

import pytest

import oryxnb


@pytest.mark.parametrize(("returned", "column"), [("depth / 2", "value"), ("{'auc': depth / 2}", "auc")])
def test_scores_stack_as_rows(nb, returned, column):
    nb(f"@task\ndef score(depth): return {returned}")
    nb("grid = oryxnb.WorkflowMulti(score, {'depth': [1, 2]})\ngrid.run()")
    assert nb("grid.outputLoadConcat()").to_dict("list") == {column: [0.5, 1], "depth": [1, 2]}


def test_what_is_no_row_is_refused(nb):
    nb("@task\ndef model(depth): return {depth}")
    nb("grid = oryxnb.WorkflowMulti(model, {'depth': [1, 2]})\ngrid.run()")
    with pytest.raises(oryxnb.OryxError, match="gave a set"):
        nb("grid.outputLoadConcat()")
