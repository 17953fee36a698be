"""Progress, the summary, the preview and the upload button, in real JupyterLab."""

import pandas as pd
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


def click(output, name):
    output.get_by_role("button", name=name, exact=True).click()


def upload(notebook, output, name, text):
    with notebook.page.expect_file_chooser() as chooser:
        click(output, "Upload a table")
    chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def reload(notebook):
    notebook.save()
    notebook.page.reload()
    notebook.wait_until_idle()


def restart(notebook):
    notebook.page.evaluate(
        "async () => { await jupyterapp.shell.currentWidget.sessionContext.restartKernel() }"
    )
    notebook.wait_until_idle()


def test_each_control_redraws_the_preview_and_the_code_repeats_the_choice(lab):
    text = "Größe:<b>n</b>:day\nx:y:z\nKöln:1,234:03/04/2024\nTotal:1,234:\n"
    (lab.folder / 'a "b".csv').write_bytes(text.encode("cp1252"))
    notebook = lab.open(["import oryxnb\nshops = oryxnb.import_dataset('a \"b\".csv')\nshops"])
    notebook.run_all()
    output = notebook.output(0)
    expect(output.get_by_role("alert")).to_contain_text("not text in utf-8")
    expect(output.locator("ol")).to_contain_text("K\ufffdln")
    for control, choice, shown in [
        ("Encoding", "Western (cp1252)", "Größe"),
        ("Separator", "colon", "<b>n</b>"),
        ("Header row", "2", "03/04/2024"),
        ("Decimal mark", "comma", "03/04/2024"),
        ("Date order", "day first", "2024-04-03"),
        ("Totals", "keep", "Total1.234"),
    ]:
        output.get_by_label(control).select_option(label=choice)
        expect(output.locator(".oi-preview")).to_contain_text(shown)
    click(output, "Import")
    expect(output.locator(".oi-result")).to_contain_text("2 rows × 3 columns")
    rows = "{'x': ['Köln', 'Total'], 'y': [1.234, 1.234], 'z': [datetime.date(2024, 4, 3), None]}"
    expect(notebook.add("print(shops.to_arrow().to_pydict())")).to_contain_text(rows)
    code = output.locator("pre").inner_text()
    expect(notebook.add(f"shops.delete()\n{code}\nprint(shops.to_arrow().to_pydict())")).to_contain_text(rows)
    assert "2 rows" in notebook.save().cells[0].outputs[0].data["text/html"]
    assert not lab.script_errors


def test_doubts_come_first_and_the_code_assigns_to_a_free_name(lab):
    (lab.folder / "shops.csv").write_text("shop,n\nA,1201\n\nB,3405\nC,977\nTotal,5583\n")
    notebook = lab.open(["%load_ext oryxnb\nshops = 1\n%oryx import shops.csv --preview"])
    notebook.run_all()
    output = notebook.output(0)
    expect(output.locator(".oi-notes li").first).to_contain_text("Skipped the totals row")
    expect(output.locator(".oi-notes li").last).to_contain_text("Skipped 1 empty row")
    output.get_by_label("Totals").select_option(label="skip")
    expect(output).to_contain_text("totals=True")
    click(output, "Keep totals")
    expect(output).to_contain_text("totals=False)")
    expect(output).to_contain_text("shops_data = oryxnb.import_dataset(")
    upload(notebook, output := notebook.add("%oryx import"), "2024.csv", "day,n\n03/04/2024,1\n")
    click(output, "Day first")
    click(output, "Import")
    expect(output.locator(".oi-result")).to_contain_text("2 columns")
    expect(output).to_contain_text("_2024 = oryxnb.import_dataset(")


def test_typing_in_a_menu_chooses_from_it_and_fires_no_shortcut(lab):
    (lab.folder / "days.csv").write_text("day,n\n03/04/2024,1\n")
    notebook = lab.open(["%load_ext oryxnb\n%oryx import days.csv --preview"])
    notebook.run_all()
    output = notebook.output(0)
    output.get_by_label("Date order").press("m")
    expect(output.locator(".oi-rows")).to_contain_text("2024-03-04")
    notebook.page.keyboard.press("a")  # the menu has been drawn again
    expect(output.get_by_role("button", name="Day first")).to_be_visible()
    assert [cell.cell_type for cell in notebook.save().cells] == ["code"]


def test_a_doubt_in_a_folder_brings_its_own_controls(lab):
    (lab.folder / "in").mkdir()
    (lab.folder / "in/a.csv").write_text("who,born\nAnn,14/03/85\n")
    (lab.folder / "in/b.csv").write_text("who,born\nBob,14/03/55\n")
    notebook = lab.open(["%load_ext oryxnb\n%oryx import in/*.csv name=people"], app="notebooks")
    notebook.run_all()
    output = notebook.output(0)
    expect(output.get_by_role("alert")).to_contain_text("b.csv")
    expect(output.locator(".oi-rows")).to_contain_text("Bob14/03/55")
    for year, shown in ("5", "must be a year"), ("2020", "1955-03-14b.csv"):
        output.get_by_label("Latest year").fill(year)
        output.get_by_label("Latest year").press("Enter")
        expect(output).to_contain_text(shown)
    expect(output.locator("pre")).to_contain_text('("in/*.csv", name="people", latest_year=2020)')


def test_a_guess_can_be_overruled_and_a_saved_notebook_keeps_the_summary(lab):
    with pd.ExcelWriter(lab.folder / "book.xlsx") as book:
        for name in "Q1", "Q2":
            pd.DataFrame({f"{name} net": [1, 2], "b": [5, 7]}).to_excel(book, sheet_name=name, index=False)
    notebook = lab.open(["%load_ext oryxnb", "%oryx import book.xlsx", "%oryx import book.xlsx sheet=Q1"])
    notebook.run_all()
    output = notebook.output(1)
    output.get_by_label("Sheet").select_option(label="Q2")
    click(output, "Import")
    expect(output.locator(".oi-result")).to_contain_text("Q2 net")
    expect(notebook.output(2)).to_contain_text("Q1 net")
    expect(notebook.output(2).locator(".oryx-import")).to_have_count(0)
    restart(notebook)
    expect(output.get_by_role("alert")).to_contain_text("Run this cell again")
    reload(notebook)
    expect(output.get_by_role("rowheader", name="Q2 net")).to_be_visible()
    expect(output.locator(".jp-OutputArea-child").last).to_be_hidden()


def test_the_upload_button(lab):
    (lab.folder / "sales.csv").write_text("region,n\nnorth,1\n")
    notebook = lab.open(["%load_ext oryxnb\n%oryx import sales.csv", "%oryx import"])
    notebook.run_all()
    output, result = notebook.output(1), notebook.output(1).locator(".oi-result")

    upload(notebook, output, "Visits.csv", "day,n\n" + "03/04/2024,1\n" * 1_000_000)  # more than one message
    expect(output.get_by_role("alert")).to_contain_text("'day'")
    click(output, "Day first")
    click(output, "Import")
    expect(result).to_contain_text("1,000,000 rows × 2 columns")
    code = output.get_by_role("status").inner_text().partition("After a restart: ")[2]
    expect(notebook.add(f"del visits\n{code}\nvisits.head(1)")).to_contain_text("2024-04-03")

    reload(notebook)
    upload(notebook, output, "page.csv", "<html>")
    expect(output.get_by_role("alert")).to_contain_text("web page")
    expect(output).not_to_contain_text("1,000,000")

    upload(notebook, output, "sales.csv", "region,n\n")
    expect(output.get_by_role("alert")).to_contain_text("already a dataset 'sales', from sales.csv")
    click(output, "Replace sales")
    expect(output.get_by_role("alert")).to_contain_text("no rows")
    expect(notebook.add("sales.rows")).to_contain_text("1")
    click(output, "Replace it anyway")
    expect(result).to_contain_text("0 rows × 2 columns")

    restart(notebook)
    expect(output.get_by_role("alert")).to_contain_text("Run this cell again")
    expect(output.get_by_role("button", name="Upload a table")).to_be_disabled()
    assert not lab.script_errors


def test_a_grouped_summary_keeps_both_headings_in_view(lab):
    code = "pd.DataFrame({'g': list('abcdefghijkl'), **{f'c{n}': range(12) for n in range(15)}})"
    notebook = lab.open([f"import oryxnb, pandas as pd\noryxnb.summarize({code}, by='g')"])
    notebook.run_all()
    output = notebook.output(0)
    output.locator("td").last.scroll_into_view_if_needed()
    for heading in output.locator("thead th").last, output.locator("tbody th").last:
        expect(heading).to_be_in_viewport(ratio=0.9)


def test_a_summary_in_a_narrow_window_shows_its_charts_and_figures_whole(lab):
    code = "pd.DataFrame({'a_rather_long_column_name': range(12), 'b': list('abc') * 4})"
    notebook = lab.open([f"import oryxnb, pandas as pd\noryxnb.summarize({code})"])
    notebook.run_all()
    output = notebook.output(0)
    expect(output.locator(".os-chart")).to_have_count(2)
    output.locator(".oryx-summary").evaluate("summary => summary.style.width = '480px'")
    shown, needed = output.locator(".os-scroll").evaluate("box => [box.clientWidth, box.scrollWidth]")
    assert 300 < shown == needed <= 480
