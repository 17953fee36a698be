"""Totals of a few rows each, in tables where most rows have none."""

import random

import pytest
from reading import lines, read

from oryxnb.tables import AmbiguityError


def season(per_game=False, traded=0.1):
    draw, rows = random.Random(4), []
    for player in range(300):
        stints = []
        for team in draw.sample(["BOS", "DEN", "MIA", "NYK", "UTA"], 2 if draw.random() < traded else 1):
            games = draw.randint(2, 41)
            stints.append((team, [games, *(round(games * draw.uniform(1, n)) for n in (35, 9, 6, 4, 20))]))
        if len(stints) > 1:
            stints.insert(0, ("TOT", [a + b for a, b in zip(stints[0][1], stints[1][1], strict=True)]))
        for team, (games, *counts) in stints:
            rates = [round(count / games, 1) for count in counts]
            cells = [
                player + 1,
                f"P{player}x",
                20 + player % 17,
                team,
                games,
                *counts * (not per_game),
                *rates,
            ]
            rows.append(",".join(map(str, cells)))
    counted = "MP,FG,AST,STL,PTS," * (not per_game)
    return lines(f"Rk,Player,Age,Tm,G,{counted}mp,fg,ast,stl,pts", *rows)


@pytest.mark.parametrize("per_game", [False, True])
def test_a_season_above_its_teams_is_asked_about(per_game):
    text = season(per_game)
    with pytest.raises(AmbiguityError, match="TOT"):
        read(text)
    teams = read(text, totals=False)[0]["Tm"]
    assert read(text, totals=True)[0]["Tm"] == [team for team in teams if team != "TOT"]


def test_a_season_without_trades_is_plain():
    assert read(season(traded=0))[1] == ""


def test_a_total_of_one_part_that_stays_is_named():
    rows = ["Taxes,9134211,9200457", "Income,5120100,5190230", "Profit,4014111,4010227"]
    rows += ["Transfers,7345129,7410983", "Shares,7345129,7410983"]
    table, notes = read(lines("item,old,new", *rows), totals=True)
    assert "Taxes" not in table["item"]
    assert "Kept 'Transfers' in row 5, though it is equal to the next row" in notes


def test_codes_are_not_added_up():
    rows = ["1100,Cash", "1210,Bank", "2315,Loans", "4625,Rent"]
    assert read(lines("account_code,name", *rows))[1] == ""
    assert read(lines("amount,name", *rows))[1] != ""
