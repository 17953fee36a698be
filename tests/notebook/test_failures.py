"""What someone sees when a task fails, and how they get into it."""

from workbench import SETUP

GRID = (
    SETUP
    + """
@oryxnb.task
def part(size):
    return pd.DataFrame({"a": ["x" if size > 1 else "1"]}).astype(int)

@oryxnb.requires_each(part, size=[1, 2, 3])
@oryxnb.task
def whole(part):
    return part

flow = oryxnb.Workflow(whole)
"""
)


def test_a_library_s_inner_calls_do_not_bury_the_error(kernel):
    error = kernel.run(GRID + "flow.run()", fails=True).error
    assert "in part" in error and "invalid literal" in error
    assert error.count("site-packages") == 1
