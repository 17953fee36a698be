import copy
import subprocess
import sys

import pytest
from flow_parts import Keep, double, through

from oryxnb import BaseOperator, EndOperator, Flow, FlowError, NoOpOperator, operator


def manual(links, **steps):
    flow = Flow()
    for name, step in steps.items():
        flow.add_operator(name, step)
    for link in links.split():
        flow.link_operators(*link.split(">"))
    return flow


def test_the_guides_first_flow():
    @operator
    def hash_value(value):
        return hash(value)

    keep = Keep()
    with hash_value >> keep >> EndOperator() as runner:
        runner("a", {})
    assert keep.seen == [hash("a")]
    assert hash_value(3) == hash(3)


def test_the_guides_branches():
    left, right = Keep(), Keep()
    flow = double() > [left > EndOperator(), right > EndOperator()]
    with flow as runner:
        runner(2)
    assert left.seen == right.seen == [4]


@pytest.mark.parametrize("text", ["a > b > end", "a > [b, b] > end", "a >> b > b > end", "a > b > [end]"])
def test_a_chained_comparison_raises_and_never_loses_a_step(text):
    with pytest.raises(FlowError, match="Write a >> b >> c"):
        eval(text, {"a": double, "b": Keep(), "end": EndOperator()})


def test_branches_join_again():
    assert through(double >> [double, NoOpOperator(), double >> double], [1]) == [4, 2, 8]


def test_a_flow_can_start_with_branches():
    assert through([double, NoOpOperator()], [[1]]) == [[1, 1], [1]]


def test_a_branch_that_has_ended_is_left_out_of_a_join():
    audit = Keep()
    assert through(NoOpOperator() >> [audit >> EndOperator(), double], [1]) == [2]
    assert audit.seen == [1]


def test_operators_and_partial_flows_can_be_used_twice():
    quadruple = double >> double
    assert through(quadruple >> quadruple, [1]) == [16]
    assert through(double >> [quadruple, quadruple], [1]) == [8, 8]
    assert list(quadruple.nodes) == ["double", "double_2"]


def test_a_manual_flow_is_merged_and_run():
    keep = Keep()
    flow = manual("start>twice", start=NoOpOperator(), twice=double)
    flow.merge(manual("keep>end", keep=keep, end=EndOperator()))
    flow.link_operators("twice", "keep")
    flow.link_operators("twice", keep)
    flow.run([1])
    assert keep.seen == [2]


def test_merge_joins_on_a_shared_step_and_loses_none_to_a_shared_name():
    start, left, right = NoOpOperator(), Keep(), Keep()
    flow = start >> left >> EndOperator()
    names = flow.merge(start >> double >> right >> EndOperator())
    flow.run([1])
    assert (left.seen, right.seen) == ([1], [2])
    assert names["Keep"] == "Keep_2"


@pytest.mark.parametrize(
    ("links", "steps", "message"),
    [
        ("", "", "more than one step"),
        ("", "end", "more than one step, and this one has only end"),
        ("a>b", "a b", r"one ends at b\. Add >> EndOperator\(\) after b"),
        ("a>b a>end", "a b end", "one ends at b"),
        ("a>b b>c c>b c>end", "a b c end", r"loop: b >> c >> b\. Build it without the link from c to b"),
        ("a>a a>end", "a end", "loop: a >> a"),
        ("a>end", "a lone end", "nothing joins lone to a"),
        ("a>end b>end2", "a b end end2", "nothing joins b to a"),
        ("a>ennd", "a end", "'ennd', which is not in the flow. Did you mean 'end'"),
        ("a>end end>b b>end2", "a b end end2", "b comes after end"),
    ],
)
def test_the_rules_are_checked_before_any_record_moves(links, steps, message):
    flow = manual(links, **{name: EndOperator() if "end" in name else Keep() for name in steps.split()})
    source = iter([1])
    with pytest.raises(FlowError, match=message):
        flow.run(source)
    with pytest.raises(FlowError, match=message), flow:
        pass
    assert list(source) == [1]
    assert "Not ready to run" in repr(flow)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: double >> EndOperator, r"Write EndOperator\(\)"),
        (lambda: Keep >> EndOperator(), r"Write Keep\(\)"),
        (lambda: double >> through, "Put @operator above it"),
        (lambda: double >> [], "can't be a step"),
        (lambda: double >> EndOperator() >> Keep(), "Nothing can come after EndOperator"),
        (lambda: operator(lambda data, context: data), "must take one value"),
        (lambda: Keep(retrys=1), "Did you mean 'retries'"),
        (lambda: Keep(on_error="skip"), "'raise' or 'set_aside'"),
        (lambda: manual("", a=Keep()).add_operator("a", Keep()), "already has a step named 'a'"),
        (lambda: (BaseOperator() >> EndOperator()).run([]), "no execute method"),
    ],
)
def test_mistakes_name_their_fix(build, message):
    with pytest.raises(FlowError, match=message):
        build()


def test_a_chain_of_2000_operators_runs_and_draws():
    @operator
    def count_on(number):
        yield number + 1

    flow = NoOpOperator()
    for _ in range(2000):
        flow = flow >> count_on
    assert through(flow, [0, 5]) == [2000, 2005]
    assert "1,901 more steps" in flow._repr_html_()


def test_importing_operators_loads_nothing_heavy():
    code = "import sys, oryxnb.operators; print({'pandas', 'pyarrow', 'numpy', 'IPython'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_long_chain_is_the_same_from_either_end():
    left, right = double, EndOperator()
    for _ in range(20_000):
        left, right = left >> double, double >> right
    left, right = left >> EndOperator(), double >> right
    assert list(left.nodes) == list(right.nodes)
    assert set(left.edges) == set(right.edges) and len(left.edges) == 20_001


def test_later_changes_to_a_part_do_not_reach_the_flows_made_of_it():
    step = NoOpOperator()
    part = step >> double
    early = part >> EndOperator()
    part.add_operator("extra", double)
    late = part >> EndOperator()
    part.link_operators("double", "extra")
    step.configure(name="renamed")
    assert list(early.nodes) == ["NoOpOperator", "double", "EndOperator"]
    assert late.edges == [("NoOpOperator", "double"), ("double", "EndOperator"), ("extra", "EndOperator")]


def test_a_copy_of_a_long_flow_can_be_linked_by_operator():
    flow = Keep()
    for _ in range(3000):
        flow = flow >> double
    twin = copy.deepcopy(flow)
    twin.add_operator("end", end := EndOperator())
    twin.link_operators(twin.nodes["Keep"], end)
    assert twin.edges == [*flow.edges, ("Keep", "end")]
