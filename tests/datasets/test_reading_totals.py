"""Totals are known by their arithmetic, and rows that add up by chance are kept."""

import numpy as np
import pytest
from reading import lines, read

from oryxnb.tables import AmbiguityError, delimited, total_rows

HEADER = "region,units,net"
N, S, E, W = "North,10,100.5", "South,20,200", "East,30,300", "West,40,400"

LAYOUTS = {
    "name last": [N, S, E, W, "Q1 Total,100,1000.5"],
    "a name with a comma": [
        N,
        S,
        '"Total, north",30,300.5',
        E,
        "Total (east),30,300",
        W,
        '"Total, west",40,400',
    ],
    "any name": [N, S, E, W, "Yhteensä,100,1000.5"],
    "a remark under it": [N, S, E, W, "Total,100,1000.5", "Confidential"],
    "an average under it": [N, S, E, W, "Total,100,1000.5", "Per region,25,250.13"],
    "an average above it": [N, S, E, W, "Average,25,250.1", "Total,100,1000.5"],
    "subtotals": [N, S, "A Total,30,300.5", E, W, "B Total,70,700", "Grand Total,100,1000.5"],
    "subtotals with no name": [N, S, "Area A,30,300.5", E, W, "Area B,70,700", "All,100,1000.5"],
    "a group of one": [N, "A Total,10,100.5", S, E, W, "B Total,90,900"],
    "only some groups": [N, S, E, "Subtotal,50,500", W, "Total,100,1000.5"],
    "at the top": ["Country total,100,1000.5", N, S, E, W],
    "pivot table": ["Area A,30,300.5", N, S, "Area B,70,700", E, W, "Grand Total,100,1000.5"],
    "in another format": [N, S, E, W, 'Total,100 kg,"$1,000.50"'],
    "statistics": [N, S, E, W, "Min,10,100.5", "Max,40,400", "Average,25,250.1", "Sum,100,1000.5"],
    "spreads": [N, S, E, W, "Total,100,1000.5", "Median,25,250", "Hajonta,12.9,128.91", "n,4,4"],
    "extremes": [N, S, E, W, "Lowest,10,100.5", "Highest,40,400"],
    "statistics under subtotals": [
        N,
        S,
        "A Total,30,300.5",
        E,
        W,
        "B Total,70,700",
        "Min,10,100.5",
        "Max,40,400",
    ],
    "rounded": [N, S, E, W, "Total,,1001"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_skipped_and_can_be_kept(layout):
    text = lines(HEADER, *LAYOUTS[layout])
    values, notes = read(text)
    assert values == read(lines(HEADER, N, S, E, W))[0]
    assert "totals=False" in notes
    assert len(read(text, totals=False)[0]["net"]) == len(LAYOUTS[layout])


def test_the_note_gives_the_row_in_the_file():
    assert "'Total' in row 9" in read(lines("Sales", HEADER, N, "", S, E, W, "", "Total,100,1000.5"))[1]


def test_a_total_does_not_make_its_column_text():
    values, _ = read(lines("year;net", "2021;1.000,5", "2022;2,25", "2023;7", "Summe;1.009,75"))
    assert values == {"year": [2021, 2022, 2023], "net": [1000.5, 2.25, 7]}


def test_a_row_named_total_that_is_no_sum_is_kept():
    text = "company,sales\nShell,10\nBP,20\nTotal,17\n"
    values, notes = read(text)
    assert values["company"] == ["Shell", "BP", "Total"]
    assert "totals=True" in notes
    assert read(text, totals=True)[0]["sales"] == [10, 20]
    assert read(text.replace("17", "30"), totals=False)[0]["sales"] == [10, 20, 30]


def test_a_sum_that_may_be_chance_is_kept_with_a_note():
    text = lines("name,n", "a,10", "b,20", "c,30", "d,40", "e,100")
    values, notes = read(text)
    assert values["n"][-1] == 100
    assert "totals=True" in notes
    assert read(text, totals=True)[0]["n"] == [10, 20, 30, 40]


HALFWAY = ["a,1234.56,", "b,1.11,", "x,1235.67,", "c,2345.67,", "d,1.11,", "y,2346.78,"]
NESTED = ["Land,91357,84668", "East,40112,33457", "West,51245,51211", "Oslo,30001,7", "Rome,10111,33450"]
IN_FIVES = ["Oslo,20590,30675", "Rome,11085,9115", "Bern,990,1045", "Graz,965,1015", "Linz,1475,1675"]
# Each number is rounded on its own.
OUTLINE = [
    *("Land,1510.3,1275", "North,178.0,154", "Oslo,39.7,35", "Fjord,138.4,118", "Voss,26.2,24"),
    *("Odda,112.1,95", "South,1313.2,1104", "Rome,275.5,227", "Bari,1037.6,876", "Isle,19.1,17"),
]


@pytest.mark.parametrize(
    ("rows", "skipped"),
    [
        (["f,11,1", "m,12,1", "Total,23,2", "f,5,1", "Total,19,3", "m,7,1", "Total,43,9"], {"Total"}),
        ([N, S, E, W, "Total,120,1207"], {"Total"}),
        ([*HALFWAY, *(f"r{n},{n + 50}," for n in range(20))], {"x", "y"}),
        ([N, S, E, W, "Grand Total,27,311"], {"Grand Total"}),
        (NESTED, {"Land"}),
        ([*IN_FIVES, "Land,35110,43520"], {"Land"}),
        (["Land,35110,43520", *IN_FIVES], {"Land"}),
        (OUTLINE, {"Land", "North", "Fjord", "South"}),
        (OUTLINE[::-1], {"Land", "North", "Fjord", "South"}),
        ([*NESTED, "Bern,51245,51211", "Isle,77,78"], {"Land", "East", "West"}),
        ([N, S, E, W, "Graz,35,401", "Max,40,401"], {"Max"}),
        (
            [*(f"r{n},{n * 7 % 97},{n * 5 % 89}" for n in range(1, 88)), "Pienin,1,1", "Suurin,96,88"],
            {"Pienin", "Suurin"},
        ),
    ],
)
def test_rows_that_are_likely_totals_are_asked_about(rows, skipped):
    text, names = lines(HEADER, *rows), [row.split(",")[0] for row in rows]
    with pytest.raises(AmbiguityError, match="may hold totals") as caught:
        read(text)
    skip, keep = (read(text, **choice)[0]["region"] for choice in caught.value.choices.values())
    assert (skip, keep) == ([name for name in names if name not in skipped], names)


def test_a_total_of_rates_after_a_gap_is_asked_about():
    text = lines("force,solved", "Avon,0.31", "Kent,0.12", "Essex,0.2", ",", "Total,0.27")
    with pytest.raises(AmbiguityError, match="'Total' in row 6"):
        read(text)
    assert read(text, totals=True)[0]["force"] == ["Avon", "Kent", "Essex"]


def test_a_row_under_a_subtotal_is_no_mean_for_sharing_its_year():
    rows = "a,2024,11", "b,2024,12", "A Total,,23", "c,2024,5", "Total,,28"
    assert read(lines("name,year,n", *rows))[0]["n"] == [11, 12, 5]


def test_numbers_below_the_last_total_are_asked_about():
    text = lines(HEADER, N, S, E, W, "Total,100,1000.5", "Tax,,190.1", "Paid,,800")
    with pytest.raises(AmbiguityError, match="'Tax' in row 7") as caught:
        read(text)
    ended, kept = (read(text, **choice)[0]["region"][3:] for choice in caught.value.choices.values())
    assert (ended, kept) == (["West"], ["West", "Tax", "Paid"])


@pytest.mark.parametrize(
    "rows",
    [
        ["id,n", "a,1", "b,2", "c,3"],
        ["step,size", *(f"s{n},{max(1, 2 ** (n - 1))}" for n in range(20))],
        ["day,what,sum", "2024-01-01,bill,12.37", "2024-01-02,bill,451.11", "2024-01-03,Total fuel,463.48"],
        ["series,kind,points", "a,Sum,103", "b,Sum,103", "c,Sum,103", "d,Mean,103", "e,Rate,103"],
        ["shop,a,b,c", "Bank,12,50,7", "Meat,14,31,2", "Dim Sum,26,81,4", "Oil,3,49,8"],
        ["who,count,paid", "Ann,2,39.98", "Bo,3,59.97", "Cy,5,99.95"],
        ["who,points", "Ann,5", "Bo,3", "Cy,6", "Max,5"],
        ["who,a,b", "Ann,5,1", "Bo,3,9", "Cy,4,4", "Di,3,1", "Ed,5,9"],
        ["film,year", "Alien,1979", "Heat,1995", "Total Recall,1990", "Mean Streets,1973", "Up,2009"],
    ],
)
def test_data_that_adds_up_is_kept(rows):
    assert all(len(values) == len(rows) - 1 for values in read(lines(*rows))[0].values())


@pytest.mark.parametrize("low", [-30, 0])
def test_random_numbers_hold_no_totals(low):
    random = np.random.default_rng(0)
    for size in [5, 12, 40, 900] * 10:
        rows = [f"r{at},{n}" for at, n in enumerate(random.integers(low, 30, size))]
        assert len(read(lines("name,n", *rows))[0]["n"]) == size


def test_a_subtotal_that_looks_like_data_does_not_hide_the_others():
    rows = ["Land,4659.1,4157"]
    for n in range(5):
        rows += [
            f"R{n},{728.1 + 100 * n},{648 + 90 * n}",
            f"a,{300.2 + 100 * n},{267 + 90 * n}",
            "b,427.8,380",
        ]
    text = lines(HEADER, *rows, "Isle,19.1,17", "Elba,19.1,17")
    with pytest.raises(AmbiguityError, match="'Land' in row 2"):
        read(text)
    values, notes = read(text, totals=True)
    assert values["region"] == [*"ab" * 5, "Elba"]
    assert "only within 1%" not in notes
    values, notes = read(text.replace("Elba,19.1", "Elba,19.0"), totals=True)
    assert values["region"] == [*"ab" * 5, "Isle", "Elba"]
    assert "only within 1%" in notes


def test_a_ranking_holds_no_totals():
    random = np.random.default_rng(0)
    for size in [6, 15, 60] * 20:
        sizes = np.sort(random.lognormal(5, 2, size))[::-1]
        rows = [f"r{at},{n:.1f},{n * random.uniform(0.8, 0.9):.0f}" for at, n in enumerate(sizes)]
        assert len(read(lines("name,n,m", *rows))[0]["n"]) == size


@pytest.mark.parametrize("most", [1 << 20, 1500], ids=["searched", "added up"])
def test_a_long_table(monkeypatch, most):
    monkeypatch.setattr(delimited, "LONGEST_ROW", 4096)
    monkeypatch.setattr(delimited, "_PIECE_ROWS", 500)
    monkeypatch.setattr(total_rows, "MOST_ROWS", most)
    amounts = [n % 97 + 1 for n in range(3000)]
    rows = [f"r{at},{n}" for at, n in enumerate(amounts)]
    assert read(lines("name,n", *rows, f"Everything,{sum(amounts)}"))[0]["n"] == amounts


def test_subtotals_all_through_a_long_table(monkeypatch):
    monkeypatch.setattr(delimited, "LONGEST_ROW", 4096)
    monkeypatch.setattr(delimited, "_PIECE_ROWS", 500)
    groups = [[n * 7 % 97 + 1 for n in range(at, at + 9)] for at in range(300)]
    rows = [row for group in groups for row in (*(f"item,{n}" for n in group), f"Subtotal,{sum(group)}")]
    assert read(lines("name,n", *rows))[0]["n"] == [n for group in groups for n in group]


@pytest.mark.parametrize("last", [",21.3333333,5", "Keskiarvo,21.333,5", "Average score,21.3,5"])
def test_a_row_of_averages_is_skipped_whatever_its_name(last):
    text = lines("name,a,b", "Ann,10,3", "Bo,21,8", "Cy,33,4", last)
    assert read(text)[0] == {"name": ["Ann", "Bo", "Cy"], "a": [10, 21, 33], "b": [3, 8, 4]}
    assert len(read(text, totals=False)[0]["a"]) == 4


def test_a_row_of_averages_under_a_long_table():
    amounts = [n % 97 + 1 for n in range(3000)]
    text = lines("name,n", *(f"r{at},{n}" for at, n in enumerate(amounts)), f",{np.mean(amounts):.4f}")
    assert read(text)[0]["n"] == amounts


def test_an_ordinary_row_that_equals_the_mean_is_kept():
    values, notes = read(lines("name,a,year", "Ann,10,2024", "Bo,30,2024", "Cy,20,2024"))
    assert (values["a"], notes) == ([10, 30, 20], "")


def test_the_rows_under_a_total_at_the_top_are_not_called_a_footer():
    assert "last_row" not in read(lines(HEADER, *LAYOUTS["at the top"]))[1]


def test_statistics_under_a_long_table():
    amounts = [n % 97 + 1 for n in range(5000)]
    assert (
        read(lines("name,n", *(f"r{at},{n}" for at, n in enumerate(amounts)), "Min,1", "Max,97"))[0]["n"]
        == amounts
    )


def test_a_code_that_begins_with_sum_is_no_total():
    assert read(lines("station,n", "MLM006,31", "SUM0062,17", "CA004,5"))[1] == ""


def test_subtotals_are_asked_about_when_totals_across_the_groups_follow():
    sold = [[(7919 * (5 * month + day) ** 2) % 9973 for day in range(1, 6)] for month in range(3)]
    groups = zip(["Jan", "Feb", "Mar", "Total"], [*sold, [*map(sum, zip(*sold, strict=True))]], strict=True)
    rows = [
        f"{month},{day},{amount}"
        for month, amounts in groups
        for day, amount in zip([1, 2, 3, 4, 5, "Total"], [*amounts, sum(amounts)], strict=True)
    ]
    text = lines("month,day,sold", *rows)
    with pytest.raises(AmbiguityError, match="totals=True"):
        read(text)
    assert read(text, totals=True)[0]["sold"] == [amount for month in sold for amount in month]


def test_a_median_of_other_rows_gets_a_note():
    text = lines("state,rate", "A,91.5", "B,97.2", "C,88.1", "D,93.4", "Median,94.5")
    assert "Kept 'Median' in row 6" in read(text)[1]
    assert "pass last_row=5" in read(text, totals=True)[1]
    assert read(text, last_row=5)[0]["state"] == ["A", "B", "C", "D"]


def test_a_word_that_names_a_total_is_kept_in_a_list_of_words():
    text = lines("word,n", "a,12", *(f"{word},1" for word in [*"bcdefg", "mean", *"hijklmnopqr"]))
    values, notes = read(text)
    assert "mean" in values["word"] and "'mean' in row 9" in notes


@pytest.mark.parametrize("groups", [8, 300])
@pytest.mark.parametrize("order", [1, -1], ids=["below", "above"])
def test_rounded_subtotals_need_no_name_and_no_grand_total(groups, order):
    exact, rows = np.random.default_rng(0).uniform(10, 90, (groups, 4, 2)), []
    for group in exact:
        rows += [f"town,{a:.0f},{b:.0f}" for a, b in group] + ["area,{:.0f},{:.0f}".format(*group.sum(0))]
    text = lines(HEADER, *rows[::order])
    with pytest.raises(AmbiguityError, match="'area' in row"):
        read(text)
    assert read(text, totals=True)[0]["region"] == ["town"] * 4 * groups


def test_multiples_of_a_price_hold_no_subtotals():
    counts = np.random.default_rng(0).integers(1, 40, 600)
    rows = (f"r{at},{n * 3.64},{n * 118318.928},{n * 3792273.33333}" for at, n in enumerate(counts))
    assert read(lines("name,a,b,c", *rows))[1] == ""


@pytest.mark.parametrize(
    "counts", [[19, 5, 4, 4, 2, 7, 5, 2], [13, 11, 2, 1, 17, 15, 16, 11], [3, 4, 5, 4, 2]]
)
def test_amounts_at_one_price_add_up_as_easily_as_their_counts(counts):
    rows = (f"r{at},{n * 64.67:.2f},{n * 37.12:.2f},{n * 56.12:.2f}" for at, n in enumerate(counts))
    assert len(read(lines("name,a,b,c", *rows))[0]["a"]) == len(counts)


def test_the_rows_of_a_last_subtotal_above_them_are_no_footer():
    rows = (
        "A Total,31,1300.57",
        "a,11,1100.51",
        "b,20,200.06",
        "B Total,73,1700.89",
        "c,32,300.11",
        "d,41,1400.78",
    )
    assert read(lines(HEADER, *rows))[0]["region"] == [*"abcd"]


@pytest.mark.parametrize(
    ("name", "given"),
    [("England", {"totals": True}), ("Total England", {}), ("Total England", {"totals": True})],
)
def test_a_date_that_all_rows_share_hides_no_total(name, given):
    rows = (f"2024-03-31,{row}" for row in (f"{name},100,1000.5", W, E, S, N))
    assert read(lines(f"day,{HEADER}", *rows), **given)[0]["units"] == [40, 30, 20, 10]


def test_totals_true_skips_no_row_that_is_no_sum():
    rows = [f"2024-03-0{day},{n}" for day, n in enumerate([9, 2, 3, 4], 1)]
    assert read(lines("day,n", *rows), totals=True)[0]["n"] == [2, 3, 4]
    values, notes = read(lines("day,n", *rows[1:]), totals=True)
    assert values["n"] == [2, 3, 4] and "last_row=3" in notes
    assert read(lines("who,n", "a,1", "b,0", "c,1", "d,0"), totals=True)[0]["n"] == [1, 0, 1, 0]


@pytest.mark.parametrize("before", [0, 4])
@pytest.mark.parametrize("price", [1312.99, 7.5])
def test_a_row_amid_the_data_is_no_total_for_equalling_the_one_above(before, price):
    others = [f"shop {n},{n**3 % 89},{n * n % 67}.25" for n in range(5, 25)]
    rows = [*others[:before], "Costco,2817,1312.99", f"Total Wine,2817,{price}", *others[before:]]
    text = lines(HEADER, *rows)
    assert "Total Wine" in read(text)[0]["region"]
    assert "Kept 'Total Wine'" in read(text, totals=True)[1]


def test_the_total_of_a_single_row_is_skipped():
    assert read(lines(HEADER, N, "Total,10,100.5"))[0]["region"] == ["North"]


def test_totals_are_named_in_a_column_that_the_data_leaves_empty():
    one, *three = (f"c{n},Ann,cook,Oslo,,{n},{paid}" for n, paid in [(1, 5.5), (2, 7), (4, 9), (8, 1)])
    rows = one, ",,,,Team Total,1,5.5", *three, ",,,,Team Total,14,17", ",,,,GRAND TOTAL,15,22.5"
    values, notes = read(lines("id,who,job,town,team,n,paid", *rows))
    assert values["n"] == [1, 2, 4, 8] and "'Team Total' in row 3" in notes


def test_totals_that_alone_hold_the_names_of_their_groups_are_asked_about():
    rows = "Oslo,all,9930,6907", ",men,4876,3475", ",women,5054,3432"
    text = lines("town,who,a,b", *rows, "Rome,all,1527,1137", ",men,752,562", ",women,775,575")
    with pytest.raises(AmbiguityError, match="only they have a value in 'town'"):
        read(text)
    values, notes = read(text, totals=True)
    assert values["who"] == ["men", "women"] * 2 and "the total above it in 'town'" in notes
    assert values["town"] == ["Oslo", "Oslo", "Rome", "Rome"]


def test_a_group_named_only_in_its_total_keeps_its_name():
    rows = f",{N}", f",{S}", "Up Total,,30,300.5", f",{E}", f",{W}", "Down Total,,70,700", "Total,,100,1000.5"
    values, _ = read(lines(f"area,{HEADER}", *rows))
    assert values["area"] == ["Up", "Up", "Down", "Down"]


def test_names_that_leave_with_their_totals_are_listed():
    assert "names 'Area A', 'Area B' in 'region'" in read(lines(HEADER, *LAYOUTS["pivot table"]))[1]


def test_a_name_that_all_rows_share_makes_no_total():
    rows = (f"Total Industry,{n}" for n in (151, 145, 139, 166))
    assert read(lines("sector,n", *rows))[1] == ""


def test_among_hundreds_of_rows_named_total_a_few_may_add_up_unasked():
    rows = [f"{who},{1000 + (n + len(who)) ** 3 % 977}" for n in range(200) for who in ("Men", "Total")]
    sums = [row for n in range(3) for row in (f"Men,{11 + n}", "Women,23", f"Total,{34 + n}")]
    values, notes = read(lines("who,n", *sums, *rows))
    assert len(values["n"]) == 409 and "each is named as a total, but no sum was found" in notes


def test_a_word_such_as_sd_does_not_make_the_largest_row_a_sum():
    assert read(lines("state,code", "TX,5921", "NY,5934", "CA,5957", "OR,5961", "SD,5988"))[1] == ""


@pytest.mark.parametrize("name", ["Total", "All"])
def test_a_block_of_totals_at_the_end_of_a_long_table(name):
    sold = np.random.default_rng(0).integers(1000, 9000, (4, 300))
    blocks = zip([*"NSEW", name], [*sold, sold.sum(axis=0)], strict=True)
    text = lines(
        "region,item,n", *(f"{region},i{at},{n}" for region, ns in blocks for at, n in enumerate(ns))
    )
    try:
        said = read(text)[1]
    except AmbiguityError as error:
        said = str(error)
    assert f"'{name} i0' in row 1202" in said
    assert read(text, totals=True)[0]["n"] == sold.ravel().tolist()


def test_a_series_named_as_a_total_among_others_is_pointed_out():
    rows = (
        f"2024-03-{day},{site},{day**3 % 89 * len(site)}"
        for day in range(10, 22)
        for site in ("Mill", "Total UK")
    )
    assert "names such as 'Total UK' in 'site'" in read(lines("day,site,n", *rows))[1]


def test_round_amounts_seldom_get_a_note_for_adding_up():
    random = np.random.default_rng(0)
    amounts = np.sort(random.integers(1, 9000, 140)) + 0.37
    amounts[60:63] = 50000, 20000, 30000
    assert read(lines("case,paid", *(f"c{at},{n}" for at, n in enumerate(amounts))))[1] == ""


def places(counts):
    """Each count, with three rates that don't add up."""
    return lines("place,n,a,b,c", *(f"{k},{n},{11 + n % 7}.5,{40 + n % 13}.1,{n % 17}.3" for k, n in counts))


@pytest.mark.parametrize("at", [0, 3, 6])
def test_a_sum_in_one_column_is_pointed_out_wherever_it_stands(at):
    counts = list(zip("abcdef", [48213, 9177, 130482, 77019, 5530, 61874], strict=True))
    counts.insert(at, ("land", 332295))
    values, notes = read(places(counts))
    assert len(values["n"]) == 7 and f"in row {at + 2}, though in 'n' it is about the sum" in notes
    assert read(places(counts), totals=True)[0]["place"] == list("abcdef")
    assert read(places(counts), totals=False)[1] == ""


@pytest.mark.parametrize("size", [4, 400])
def test_two_levels_that_each_add_up_to_one_row(size):
    towns = np.random.default_rng(1).integers(1000, 90000, (5, size))
    counts = [("land", towns.sum())]
    for state in towns:
        counts += [("state", state.sum()), *(("town", n) for n in state)]
    with pytest.raises(AmbiguityError, match="'state' in row 3"):
        read(places(counts))
    assert read(places(counts), totals=True)[0]["place"] == ["town"] * towns.size
    by_name = counts[:1] + sorted(counts[1:], key=lambda row: row[1] % 997)
    assert (
        "in row 2, though in 'n' the other rows add up to about 2 times as much" in read(places(by_name))[1]
    )


def test_a_block_for_the_whole_above_blocks_for_its_parts():
    parts = np.random.default_rng(2).integers(1000, 90000, (3, 4))
    rows = []
    for block in parts.sum(axis=0), *parts:
        rows += [*(f"kind {at},{n}" for at, n in enumerate(block)), f"Total,{block.sum()}"]
    values, notes = read(lines("kind,n", *rows))
    assert len(values["n"]) == 16 and "sum of the other rows with the same 'kind'" in notes
    assert read(lines("kind,n", *rows), totals=True)[0]["n"] == parts.ravel().tolist()


def test_shares_of_several_groups_are_no_levels():
    shares = [0.1167, 0.4041, 0.4792, 0.2033, 0.3415, 0.4552, 1]
    assert read(lines("k,share", *(f"k{at},{n}" for at, n in enumerate(shares))))[1] == ""


@pytest.mark.parametrize("word", ["Average", "Total rebuild"])
def test_a_word_on_many_ordinary_rows_is_no_sign_of_totals(word):
    prices = np.random.default_rng(3).integers(100_000, 300_000, 60)
    rows = [f"{word if at % 3 == 1 else 'Good'},{price}" for at, price in enumerate(prices)]
    values, notes = read(lines("state,price", *rows))
    assert len(values["price"]) == 60 and notes == ""


def crossed():
    """Three columns with an `Any` each, in every combination."""
    counts = np.random.default_rng(1).integers(100, 9000, (3, 2, 4))
    for axis in range(3):
        counts = np.concatenate([counts.sum(axis, keepdims=True), counts], axis)
    names = ["Any", "red", "green", "blue"], ["Any", "new", "used"], ["Any", "car", "van", "bus", "bike"]
    return [
        f"{names[0][a]},{names[1][b]},{names[2][c]},{count}" for (a, b, c), count in np.ndenumerate(counts)
    ]


def test_totals_in_several_columns_are_all_skipped():
    values, _ = read(lines("colour,state,kind,sold", *crossed()), totals=True)
    assert values["sold"] == [int(row.split(",")[-1]) for row in crossed() if "Any" not in row]


def test_rows_that_add_up_to_many_times_a_skipped_total_are_noted():
    rows = [f"{name}{at},{n}" for at in range(5) for name, n in (("a", 11203 + at), ("b", 22396 - at))]
    rows[-1] = "b4,22410"  # a little off, as counts from several sources are
    values, notes = read(lines("group,deaths", *rows, "c,1", "d,2", "Total,33599"), totals=True)
    assert "Total" not in values["group"]
    assert "add up to 5 times the total" in notes


def test_the_names_of_groups_are_not_taken_for_marks_of_totals():
    rows = [
        f"{group},{kind},{n * size}"
        for group, size in (("North", 113), ("South", 271), ("East", 59))
        for kind, n in (("car", 3), ("van", 8), ("Total", 11))
    ]
    values, notes = read(lines("region,kind,sold", *rows))
    assert len(values["sold"]) == 6
    assert "Kept" not in notes


def test_a_series_named_total_is_kept_though_a_few_rows_add_up_by_chance():
    young = np.random.default_rng(2).integers(100_000, 900_000, 200)
    everyone = young * 4 + 17
    everyone[:8] = young[:8]
    young[100] = 9_000_001  # so that no total outgrows the data
    rows = [
        f"{ages},town {at},{counts[at]}"
        for at in range(200)
        for ages, counts in (("under18", young), ("total", everyone))
    ]
    values, notes = read(lines("ages,place,population", *rows))
    assert len(values["ages"]) == 400
    assert "Kept 'total town 0'" in notes


def test_a_shared_year_does_not_make_a_row_the_total_of_the_one_above():
    counts = {2010: (1_130_966, 4_785_570), 2011: (1_125_763, 4_801_627), 2012: (1_117_489, 4_817_528)}
    rows = [
        f"{ages},{year},{count}"
        for year, pair in counts.items()
        for ages, count in zip(("under18", "total"), pair, strict=True)
    ]
    values, _ = read(lines("ages,year,population", *rows))
    assert values["ages"] == ["under18", "total"] * 3


def test_a_first_row_that_adds_up_but_is_not_named_a_total_is_asked_about():
    text = "item,Q1,Q2\nRevenue,115904,120854\nExpenses,86544,89485\nProfit,29360,31369\n"
    with pytest.raises(AmbiguityError, match="'Revenue' in row 2"):
        read(text)
    assert read(text, totals=False)[0]["item"] == ["Revenue", "Expenses", "Profit"]
    assert read(text, totals=True)[0]["item"] == ["Expenses", "Profit"]


@pytest.mark.parametrize("zeros", range(1, 6))
def test_rows_of_zeros_above_a_total_are_data(zeros):
    rows = ["A,1,0,1", "B,1,1,0", "C,2,1,1", "D,1,0,3", *(f"{name},0,0,0" for name in "EFGHI"[:zeros])]
    values, _ = read("\n".join(["place,a,b,c", *rows, "Total,5,2,5\n"]))
    assert values["place"] == [row[0] for row in rows]


def test_a_first_row_with_a_totals_name_is_kept_and_named_if_no_sum_fits():
    for totals in None, True:
        table, notes = read(lines(HEADER, '"Total deaths, all ages",987,9876.5', N, S, E, W), totals=totals)
        assert len(table["region"]) == 5
        assert notes.startswith("Sums may count some rows twice. Kept 'Total deaths, all ages'")


def test_named_rows_below_a_total_are_kept_with_the_way_to_drop_them():
    table, notes = read(lines(HEADER, N, S, E, W, "Total,100,1000.5", "Total paid,90,", "Total due,70,"))
    assert table["region"][-2:] == ["Total paid", "Total due"]
    assert "'Total paid' in row 7" in notes
    assert "last_row=6" in notes


def shuffled(header, rows):
    return lines(header, *np.random.default_rng(0).permutation(rows))


@pytest.mark.parametrize("states", [6, 900])
def test_states_among_their_counties_in_any_order(states):
    random, counties, wholes = np.random.default_rng(0), [], []
    for state in range(states):
        people = random.integers(100, 90_000, (random.integers(1, 9), 3))
        for year, counts in enumerate(people.T, 2020):
            counties += [f"s{state},c{at},{year},{n}" for at, n in enumerate(counts)]
            wholes.append(f"s{state},s{state},{year},{counts.sum()}")
    text = shuffled("state,county,year,people", counties + wholes)
    values, notes = read(text)
    assert len(values["people"]) == len(counties + wholes) and "with the same 'state'" in notes
    left = zip(*read(text, totals=True)[0].values(), strict=True)
    assert sorted(",".join(map(str, row)) for row in left) == sorted(counties)
    assert read(shuffled("state,county,year,people", counties))[1] == ""


def by_year(series):
    rows = [f"{name},{year},{n}" for name, ns in series.items() for year, n in enumerate(ns, 1990)]
    return shuffled("country,year,people", rows)


PEOPLE = np.random.default_rng(0).integers(10**6, 10**9, (60, 30))
COUNTRIES = {f"c{at}": people for at, people in enumerate(PEOPLE)}


@pytest.mark.parametrize("unlisted", [0, 0.01])
def test_a_world_among_its_countries(unlisted):
    text = by_year({**COUNTRIES, "Terra": (PEOPLE.sum(0) * (1 + unlisted)).astype(int)})
    assert "Kept 'Terra " in read(text)[1]
    assert set(read(text, totals=True)[0]["country"]) == set(COUNTRIES)


def test_groups_of_countries_that_overlap():
    groups = {"Low": PEOPLE[:9].sum(0), "Middle": PEOPLE[9:40].sum(0), "Poorer": PEOPLE[:40].sum(0)}
    notes = read(by_year({**COUNTRIES, **groups}))[1]
    assert "Kept 'Poorer " in notes and "the sum of 'Middle " in notes and "totals=True" not in notes


def test_a_world_that_no_sum_fits_is_known_by_its_name_and_size():
    assert "names such as 'World'" in read(by_year({**COUNTRIES, "World": PEOPLE.sum(0) * 3}))[1]
    assert read(by_year({**COUNTRIES, "World": PEOPLE[0] // 2}))[1] == ""


def test_words_that_name_totals_and_repeat_the_row_above_are_data():
    words = [f"w{at}" if at % 20 != 9 else ("total", "average", "mean")[at // 20] for at in range(60)]
    rows = (f"{word},{1 + at // 5},{1 / (3 + at // 5):.8f}" for at, word in enumerate(words))
    assert read(lines("word,n,p", *rows))[0]["word"] == words


def test_a_row_named_median_is_no_mean_for_sharing_its_year():
    rows = [row for n in range(9) for row in (f"2020,a,{n},1", f"2020,b,{n * n},7", "2020,median,,")]
    assert len(read(lines("year,metric,n,m", *rows, *rows[:2] * 3))[0]["n"]) == 33


@pytest.mark.filterwarnings("error")
def test_the_largest_numbers_give_no_warning():
    rows = (f"{'abc'[at % 3]},1.{at}e308,{at}" for at in range(7))
    assert read(lines("k,x,n", *rows))[0]["x"][-1] == 1.6e308


def people_by_sex(subtotal):
    """A country, its states and their towns. Only the total of each has its name."""
    counts = np.random.default_rng(1).integers(20_000, 99_999, (3, 4, 2))

    def block(state, town, pair):
        return [f"{state},{town},Both,{pair.sum()}", f",,Men,{pair[0]}", f",,Women,{pair[1]}"]

    rows = block("Country", subtotal, counts.sum(axis=(0, 1)))
    for state, towns in zip(("North", "South", "East"), counts, strict=True):
        rows += block(state, subtotal, towns.sum(axis=0))
        for name, pair in zip("wxyz", towns, strict=True):
            rows += block("", f"{state}-{name}", pair)
    return lines("state,town,sex,people", *rows)


@pytest.mark.parametrize("subtotal", ["Subtotal", "소계", ""])
def test_nested_totals_give_their_names_and_only_the_lowest_level_stays(subtotal):
    table, notes = read(people_by_sex(subtotal), totals=True)
    assert table["state"][::8] == ["North", "South", "East"]
    assert table["town"][:8:2] == [f"North-{x}" for x in "wxyz"]
    assert sum(table["people"]) == int(people_by_sex(subtotal).splitlines()[1].split(",")[-1])
    assert "filter them out" not in notes


@pytest.mark.parametrize("names", [["Anzahl", "Summe"], ["Anzahl", "Summe", "Mittelwert"]])
def test_statistics_in_long_form_are_data_and_their_totals_are_named(names):
    rows, random = [], np.random.default_rng(2)
    for year in range(2004, 2016):
        men, women = random.integers(1000, 9999, (2, 2)) * [1, 5003]
        for sex, (count, total) in ("m", men), ("f", women), ("Zusammen", men + women):
            figures = {"Anzahl": count, "Summe": total, "Mittelwert": round(total / count, 2)}
            rows += [f"{sex},{name},{figures[name]},{year},1" for name in names]
    text = lines("sex,variable,value,year,id", *rows)
    assert len(read(text)[0]["sex"]) == len(rows)
    table, notes = read(text, totals=True)
    do_add_up = "Mittelwert" not in names
    assert table["variable"] == names * (24 if do_add_up else 36)
    assert ("Took the rows with 'Zusammen' in 'sex'" if do_add_up else "Kept 'Zusammen Anzahl") in notes


def test_a_total_in_a_remark_is_no_name():
    text = lines("start,meaning", "1,Area", "5,State (00 is the total)", "7,County", "13,Type", "17,Code")
    assert "totals=True" not in read(text)[1]
    assert read(text, totals=True)[0]["start"] == [1, 5, 7, 13, 17]


def test_a_row_with_the_label_of_totals_stays_where_it_has_no_parts():
    random, rows, everyone = np.random.default_rng(1), [], 0
    for year in 2018, 2019, 2020:
        for week in range(1, 53):
            men, women = random.integers(20_000, 30_000, 2)
            rows += [f"{year},{week},b,{men + women}"]
            rows += [f"{year},{week},m,{men}", f"{year},{week},f,{women}"] * (year == 2020)
            everyone += men + women
    values, notes = read(lines("year,week,sex,deaths", *rows), totals=True)
    assert sum(values["deaths"]) == everyone
    assert "Kept 104 of the rows with that label" in notes


def test_the_label_of_a_total_may_stand_among_numbers():
    random, rows, everyone = np.random.default_rng(1), [], 0
    for week in range(1, 21):
        men, women = random.integers(100, 2_000, (2, 3))
        everyone += (men + women).sum()
        for sex, counts in ("m", men), ("f", women), ("b", men + women):
            ages = zip([0, 15, 65, "TOT", "UNK"], [*counts, counts.sum(), 0], strict=True)
            rows += [f"{week},{sex},{age},{count}" for age, count in ages]
    values, notes = read(lines("week,sex,age,deaths", *rows), totals=True)
    assert sum(values["deaths"]) == everyone
    assert "'TOT' in 'age'" in notes


@pytest.mark.parametrize("code", [99, 999, 0, -1])
def test_a_total_may_be_coded_as_a_number(code):
    random = np.random.default_rng(1)
    rows = [(age, count) for age in (5, 15, 40, 65) for count in random.integers(10_000, 90_000, 6)]
    everyone = sum(count for _, count in rows)
    rows += [(code, count) for count in random.multinomial(everyone, [1 / 6] * 6)]
    text = lines("age,people", *(f"{age},{count}" for age, count in random.permutation(rows)))
    assert f"with {code} in 'age'" in read(text)[1]
    assert sum(read(text, totals=True)[0]["people"]) == everyone


@pytest.mark.parametrize("step", [1, -1])
def test_the_total_of_one_part_is_skipped_if_the_rest_then_adds_up(step):
    random, rows, everyone = np.random.default_rng(1), [], 0
    for name, size in zip("ABCDEFG", (4, 3, 1, 5, 1, 3, 4), strict=True):
        towns = random.integers(200_000, 999_999, (size, 2))
        towns[1:2] = towns[0]  # two equal towns are data
        rows += ["District,{},{},{}".format(name, *towns.sum(axis=0))]
        rows += [f"Town,{name}{at},{old},{new}" for at, (old, new) in enumerate(towns)]
        everyone += towns.sum(axis=0)
    text = lines("level,name,old,new", *["Country,Land,{},{}".format(*everyone), *rows][::step])
    assert read(text, totals=True)[0]["level"] == ["Town"] * 21


def test_equal_rows_that_fit_one_sum_by_chance_are_data():
    counts = np.random.default_rng(1).integers(1, 22, (400, 2)).tolist()
    counts += [[6, 7], [17, 20], *[[23, 27]] * 10]
    rows = [f"w{at},{a},{b},{a + b},{a / 0.23:.2f},{b / 0.27:.2f}" for at, (a, b) in enumerate(counts)]
    text = lines("word,a,b,both,of_a,of_b", *rows)
    assert "totals=True" not in read(text)[1]
    assert len(read(text, totals=True)[0]["word"]) == len(rows)


def test_totals_with_an_empty_label_are_said_to_have_no_name():
    random, rows = np.random.default_rng(1), []
    for year in range(2000, 2020):
        counts = random.integers(200_000, 300_000, 3)
        rows += [
            f"{year},{sex},{count}"
            for sex, count in zip(["m", "f", "x", ""], [*counts, counts.sum()], strict=True)
        ]
    rows = random.permutation(rows)
    notes = read(lines("year,sex,deaths", *rows), totals=True)[1]
    assert "Took the rows with no name in 'sex'" in notes
    assert "''" not in notes


def test_the_note_that_changes_sums_comes_first():
    rows = ["Aland,48213", "World,68527", "Borea,17411", "Cimmeria,2903", "Dorne,0"]
    _, notes = read(lines("People in 2020", "", "place,people", *rows))
    assert notes.startswith("Sums may count some rows twice. Kept 'World' in row 5")


def test_overlapping_totals_name_the_largest_row():
    rows = ["A,3184467113", "IBT,5123456789", "WLD,6144322697", "IBD,4012345671", "IDA,1111111118", "B,7717"]
    assert "above all 'WLD' in row 4" in read(lines("code,people", *rows))[1]


def test_world_is_named_beside_other_rows_with_the_name_of_a_total():
    rows = [f"Land {chr(65 + at)},{500 + at * at * 7.3:.1f}" for at in range(20)]
    rows[8:8] = ["IDA total,611.2", "Land Y,905.3", "World,733.9"]
    for totals in None, True:
        notes = read(lines("place,income", *rows), totals=totals)[1]
        assert "Kept 'IDA total' in row 10, 'World' in row 12" in notes
