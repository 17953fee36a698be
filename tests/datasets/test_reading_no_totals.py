"""No row of a table without totals is dropped, however its numbers happen to fall."""

import random

import pytest
from reading import lines, read

from oryxnb.tables import AmbiguityError, ReadOptions, open_table

LOOKALIKES = ["Total Recall", "Total Wine", "Mean Streets", "Max", "Sum 41", "Count Basie", ""]


def column(kind, size, draw):
    if kind == "rates":
        middle, spread = draw.uniform(5, 95), draw.choice([0.1, 0.5, 3])
        return [round(draw.gauss(middle, spread), 1) for _ in range(size)]
    if kind == "counts":
        most = draw.choice([1, 3, 9, 30])
        return [draw.randint(0, most) for _ in range(size)]
    if kind == "ranks":
        return draw.choice([draw.sample(range(1, size + 1), size), list(range(1, size + 1))])
    if kind == "repeats":
        return draw.choices(
            draw.choice([[5, 10, 15, 20], [19.99, 39.98, 59.97], [250, 500, 750], [2024]]), k=size
        )
    if kind == "changes":
        return [round(draw.gauss(0, 2), 1) for _ in range(size)]
    return [round(draw.lognormvariate(5, 1.5)) for _ in range(size)]


KINDS = ["rates", "counts", "ranks", "repeats", "changes", "amounts"]


def table(seed):
    draw = random.Random(seed)
    size, width = draw.choice([3, 4, 5, 6, 8, 12, 30, 100]), draw.choice([1, 2, 3, 4, 6, 13])
    kinds = draw.choices(draw.sample(KINDS, draw.choice([1, 1, 2, 3])), k=width)
    columns = [column(kind, size, draw) for kind in kinds]
    if kinds[0] == "rates" and draw.random() < 0.5:  # year after year, each row keeps its level
        columns = [
            [round(rate + year + draw.gauss(0, 0.1), 1) for rate in columns[0]] for year in range(width)
        ]
    names = [f"Place {chr(65 + row % 26)}{chr(97 + row // 26)}" for row in range(size)]
    if draw.random() < 0.3:
        names[draw.choice([0, -1, draw.randrange(size)])] = draw.choice(LOOKALIKES)
    rows = [["name", *(f"m{at}" for at in range(width))], *zip(names, *columns, strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows), size


def rows_read(text, path):
    """None if the reading asks."""
    path.write_text(text)
    try:
        with open_table(path, ReadOptions(header_row=1)) as opened:
            return opened.rows
    except AmbiguityError:
        return None


def test_every_row_is_kept(tmp_path):
    for seed in *range(100), 163, 278, 341, 385, 1009, 2660:
        text, size = table(seed)
        assert rows_read(text, tmp_path / "t.csv") in (size, None), text


def test_a_row_near_the_mean_in_only_some_columns_is_data():
    rows = [
        f"Town {chr(65 + at)},{60 + at * 1.7:.1f},{55 + at * 2.3:.1f},{50 + at},{40 + at}" for at in range(21)
    ]
    values, notes = read(lines("place,a,b,c,d", "Total,71,72,61,53", "Capital,77.0,78.0,55,44", *rows))
    assert "Capital" in values["place"] and "Skipped" not in notes


def test_a_sum_with_a_number_against_it_is_a_question():
    rows = ["place,a,b,c", "North,48213,9177,5", "South,17411,3059,7", "East,2903,861,6"]
    assert len(read(lines(*rows, "Rest,68527,13097,6"))[0]["place"]) == 3
    with pytest.raises(AmbiguityError, match="'Rest' in row 5"):
        read(lines(*rows, "Rest,68527,13097,400"))


def test_multiples_of_a_price_raise_no_alarm():
    draw = random.Random(1)
    shops = [80, 64, 16, *(draw.randint(1, 15) for _ in range(300))]
    rows = [
        f"Seat {at}x,{count * 3792273.3333333}" for at, count in enumerate(draw.sample(shops, len(shops)))
    ]
    assert read(lines("seat,stakes", *rows))[1] == ""
