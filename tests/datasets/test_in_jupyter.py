"""Progress, the summary and the upload button, in real JupyterLab."""

from playwright.sync_api import expect

# A table that can't arrive until a later cell lets it.
HELD_BACK = """
import io, threading, fsspec, oryxnb
from fsspec.implementations.memory import MemoryFileSystem

release = threading.Event()

class Slow(MemoryFileSystem):
    def _open(self, *args, **kwargs):
        release.wait(60)
        return io.BytesIO(b"price\\n1\\n$2$ <b>\\n")

    def info(self, path, **kwargs):
        return {"etag": "1"}

fsspec.register_implementation("slow", Slow)
oryxnb.import_dataset("slow://prices.csv")
"""


def test_progress_gives_way_to_the_summary_in_place(lab):
    notebook = lab.open([HELD_BACK])
    notebook.run_all()
    expect(notebook.output(0).locator("progress")).to_be_visible()
    notebook.add("release.set()")
    expect(notebook.output(0)).to_contain_text("2 rows × 1 column")
    expect(notebook.output(0).locator(".os-values")).to_contain_text("$2$ <b>")
    expect(notebook.output(0).locator("progress")).to_have_count(0)
    assert "2 rows" in notebook.save().cells[0].outputs[0].data["text/html"]


def test_uploading_a_large_file_that_is_ambiguous(lab, tmp_path):
    file = tmp_path / "Visits.csv"
    file.write_text("day,n\n" + "03/04/2024,1\n" * 1_000_000)  # more than one message can hold
    notebook = lab.open(["%load_ext oryxnb\nimport oryxnb", "%oryx import"])
    notebook.run_all()
    output = notebook.output(1)
    with notebook.page.expect_file_chooser() as chooser:
        output.get_by_role("button", name="Upload a table").click()
    chooser.value.set_files(file)
    expect(output.get_by_role("alert")).to_contain_text("'day'")
    output.get_by_role("button", name="Day first").click()
    expect(output).to_contain_text("1,000,000 rows × 2 columns")
    expect(notebook.add("oryxnb.get_dataset('visits').head(1)")).to_contain_text("2024-04-03")
    assert not lab.script_errors
