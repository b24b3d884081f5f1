import csv
import io
import re
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wine_analysis
from tests.support import CASES, DATA, lines_of, text_of
from tools.grading.assignments.wine import oracle

HEADER = (
    "Index,Country,Description,Designation,Points,Price,Province,Region_1,Region_2,Variety,"
    "Winery,Quantity,User,DateTime"
).split(",")


def row(
    index=1,
    price="10",
    quantity=1,
    winery="Hall",
    user="Ann",
    when="2020-02-01T13:04:05",
    variety="Malbec",
    notes='Ripe, "big"\nand long',
):
    return [index, "US", notes, "", 90, price, "", "", "", variety, winery, quantity, user, when]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def outputs(folder):
    return {path.name: lines_of(path) for path in folder.iterdir()}


@pytest.fixture
def result(call, save, tmp_path):
    def run(content, *options, **settings):
        source = save("in.csv", table(content) if isinstance(content, list) else content)
        call(wine_analysis, source, tmp_path / "out", *options, **settings)
        return outputs(tmp_path / "out")

    return run


@pytest.fixture
def parsed():
    """The (transaction, sale) pairs of one file, without the jobs that follow."""

    def run(content):
        text = content if isinstance(content, str) else content.decode(errors="replace")
        lines = re.split("\r\n|\r|\n", text)
        return list(wine_analysis.read_file(lines, "in.csv", None, lambda report: None))

    return run


def test_a_small_shop_worked_by_hand(result):
    files = result(
        [
            row(2, "0.10"),
            row(10, "12.5", winery="HALL", variety="pinot NOIR"),
            row(2, "0.20"),
            row(294, "7", 2, " =Cmd\tx\r\ny ", user="Bob"),
            row(10, "0", user="Cy"),
            row(2, "0", user="Cy"),
            row(3, "0.125", user="Cy", winery="b"),
        ]
    )
    assert len(files) == 29 and files["riesling_bottles_sold.csv"] == []
    assert files["bottles_sold.csv"] == ["2\t3", "10\t2", "294\t2", "3\t1"]
    assert files["dollars_sold.csv"] == ["294\t14", "10\t12.50", "2\t0.30", "3\t0.125"]
    assert files["winery_dollars_sold.csv"] == ["'=Cmd x y\t14", "Hall\t12.80", "b\t0.125"]
    assert files["pinot_noir_winery_bottles_sold.csv"] == ["Hall\t1"]
    assert files["most_purchased_together.csv"] == [
        "2\t10\t2",
        "3\t2\t10\t1",
        "10\t2\t2",
        "294\tNone\t0",
    ]


@pytest.mark.parametrize("content", ["", "\r\n", table([HEADER])])
def test_a_failed_export_keeps_earlier_results(result, refusal, save, tmp_path, content):
    files = result([row()])
    assert "holds no purchase" in refusal(wine_analysis, save("in.csv", content), tmp_path / "out")
    assert outputs(tmp_path / "out") == files


def test_varieties(result, refusal, tmp_path):
    files = result(
        [row(variety="Rosé & Co", winery="b"), row(2, winery="B")], "--variety", "ROSÉ & co"
    )
    assert len(files) == 9 and files["rosé_co_winery_bottles_sold.csv"] == ["B\t1"]
    line = refusal(wine_analysis, tmp_path / "in.csv", tmp_path / "out", "--variety", "Merlot")
    assert "no row has the variety 'Merlot'" in line and outputs(tmp_path / "out") == files


@pytest.mark.parametrize(
    "flags, text",
    [
        ("--bottles_sold", "2\t3\n1\t1\n"),
        ("--dollars_sold --variety malbec", "1\t10\n"),
        ("--winery_bottles_sold", "Hall\t4\n"),
        ("--winery_dollars_sold", "Hall\t40\n"),
        ("--purchased_together", "1\t2\t1\n2\t1\t1\n"),
    ],
)
def test_the_course_templates_form(call, save, tmp_path, flags, text):
    source = save("in.csv", table([row(), row(2, quantity=3, variety="Syrah")]))
    call(
        wine_analysis,
        "--input",
        source,
        "--output",
        tmp_path / "o",
        "--runner",
        "Direct",
        *flags.split(),
    )
    assert text_of(tmp_path / "o") == text


ROWS = [row(), row(2, "12.5", 3)]
SAVED = {
    "header": table([HEADER, *ROWS]),
    "header between": table([ROWS[0], HEADER, ROWS[1]]),
    "title": table([["Sales; 2020"], [], ["By", "Ann"], [h.upper() for h in HEADER], *ROWS]),
    "reordered": table([r[::-1] for r in [HEADER, *ROWS]]),
    "more columns": table([["", *r, "x"] for r in [HEADER, *ROWS]]),
    "empty rows": table([[], ROWS[0], [""] * 14, [" "], ROWS[1], [""] * 3]),
    "trailing commas": table([[*r, "", ""] for r in ROWS]),
    "semicolons": table([row(price="10,00"), row(2, "12,5", "3,0")], delimiter=";"),
    "sep line": "sep=;\r\n" + table(ROWS, delimiter=";"),
    "tabs": table(ROWS, delimiter="\t"),
    "CR": table(ROWS, lineterminator="\r", quoting=1),
    "padded": table([[f" {cell} " for cell in r] for r in ROWS]),
    "cp1252 in notes": table([row(notes="rosé"), ROWS[1]]).encode("cp1252"),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_spreadsheets_save_them(parsed, form):
    assert parsed(SAVED[form]) == [
        ("2020-02-01T13:04:05 Ann", (1, "Hall", "malbec", 10, 1)),
        ("2020-02-01T13:04:05 Ann", (2, "Hall", "malbec", 12.5, 3)),
    ]


def test_an_accent_may_be_one_character_or_two(parsed):
    assert parsed(table([row(winery="Cha\u0302teau")]))[0][1].winery == "Ch\xe2teau"


def test_prices(parsed):
    prices = {
        "15": "15",
        "15.0": "15",
        "$15.00": "15",
        "1,200.00": "1200",
        "1,200": "1200",
        ".5": "0.5",
        "100": "100",
        "0.125": "0.125",
        "1.4E+01": "14",
    }
    assert [sale[3] for _, sale in parsed(table(row(price=p) for p in prices))] == [
        *map(Decimal, prices.values())
    ]
    european = table(
        [row("1.234", "1.200,50"), row(price="1\u00a0200"), row(price="1,45e1")], delimiter=";"
    )
    assert [(sale[0], sale[3]) for _, sale in parsed(european)] == [
        (1234, 1200.5),
        (1, 1200),
        (1, 14.5),
    ]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%m/%d/%Y %H:%M",
        "%d/%m/%y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%Y %H:%M",
        "%d-%b-%Y %H:%M",
    ],
)
def test_rewritten_dates_give_the_same_transactions(parsed, form):
    times = [datetime(2020, *t) for t in [(1, 2, 1), (1, 2, 1), (2, 1, 1), (1, 2, 13), (1, 13, 0)]]
    keys = [key for key, _ in parsed(table(row(when=t.strftime(form)) for t in times))]
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3, 4]


@pytest.mark.parametrize("clock, hour", [("12:00 AM", 0), ("12:00 PM", 12), ("13:00 PM", 13)])
def test_pm_moves_only_the_hours_of_a_12_hour_clock(parsed, clock, hour):
    [(key, _)] = parsed(table([row(when=f"7/13/1983 {clock}")]))
    assert key == f"1983-07-13T{hour:02}:00:00 Ann"


def test_every_date_in_the_manual_is_the_same_moment(parsed):
    manual = (DATA.parent / "docs/wine.md").read_text()
    listed = re.search(r"^\| Day \|(.*)\n\| Time \|(.*)\n\| Zone \|(.*)", manual, re.M)
    days, times, zones = (re.findall("`(.+?)`", line) for line in listed.groups())
    cells = [f"{day} {time}{zone}" for day in days for time in times for zone in ["", *zones]]
    assert len(cells) > 100
    keys = {key for key, _ in parsed(table(row(when=cell) for cell in [*cells, "43861.92708"]))}
    assert keys == {"2020-01-31T22:15:00 Ann"}


@given(st.datetimes(datetime(1969, 1, 2), datetime(2068, 1, 1)), st.integers(-48, 56))
def test_any_moment_is_read_as_strftime_wrote_it(parsed, moment, quarters):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    local = moment.astimezone(timezone(timedelta(minutes=15 * quarters)))
    forms = ["%A, %B %d, %Y %I:%M:%S %p %z", "%d-%b-%y %I.%M.%S.%f %p %z", "%d.%m.%Y %H:%M:%S%z"]
    serial = (moment - datetime(1899, 12, 30, tzinfo=UTC)) / timedelta(1)
    cells = [f"{moment:%Y-%m-%dT%H:%M:%S}", f"{serial:.5f}", *map(local.strftime, forms)]
    assert {key for key, _ in parsed(table(row(when=c) for c in cells))} == {f"{cells[0]} Ann"}


def test_one_moment_written_in_several_clear_ways(parsed):
    ways = [
        "1983-07-13T23:23:20",
        "1983/07/13 23:23:20",
        "7/13/1983 11:23:20 PM",
        "13/07/1983 23:23:20",
        "13.07.1983 23:23:20",
        "1983-07-13T23:23:20.000Z",
    ]
    assert len({key for key, _ in parsed(table(row(when=way) for way in ways))}) == 1


@pytest.mark.parametrize(
    "content, cause",
    [
        (table([row(price="1.200")], delimiter=";"), "1.2 or 1200"),
        ((CASES / "kaggle.csv").read_text(), "index, one named quantity, one named user, one"),
        (table([row()]).encode("utf-16"), "not UTF-8"),
        (table([HEADER[:-1], row()[:-1]]), "one column named datetime"),
        (table([row()]) + '2,US,"never closed\n', "never closed"),
        ('2,US,"never closed\n' + table([row()]), "quote is out of place"),
        (table([row(winery="Château")]).encode("cp1252"), "not UTF-8"),
        (table([row(when="2020-01-02T10:15:00\xa0")]).encode("cp1252"), "not UTF-8"),
        (table([row(user="Zoë")]).encode("cp1252"), "not UTF-8"),
    ],
)
def test_ambiguous_or_broken_files_are_refused_even_with_skip_bad_rows(
    refusal, save, tmp_path, content, cause
):
    line = refusal(wine_analysis, save("in.csv", content), tmp_path / "out", "--skip-bad-rows")
    assert "in.csv" in line and cause in line


BAD_ROWS = {
    "whole-number index": row("1.5"),
    "price": row(price=""),
    "winery": row(winery=" "),
    "positive quantity": row(quantity=0),
    "user": row(user=""),
    "date-time": row(when="###"),
    "15 cells": row()[:3] + row()[2:],
    "3 cells": row()[:3],
    "'E12' for a price": row(price="E12"),
    "'#DIV/0!' for a date-time": row(when="#DIV/0!"),
    "rounded number": row(user="1.23457E+11"),
    "'15:30.0' for a date-time": row(when="15:30.0"),
    "'2.02E+13' for a date-time": row(when="2.02E+13"),
    "'0000-00-00 00:00:00' for a date": row(when="0000-00-00 00:00:00"),
    "'2020-02-30T10:00:00' for a date": row(when="2020-02-30T10:00:00"),
    "'2020-00-01T10:00:00' for a date": row(when="2020-00-01T10:00:00"),
    "'31/2/2020 10:15' for a date": row(when="31/2/2020 10:15"),
    "'1/14/2020 10:' for a date-time": row(when="1/14/2020 10:"),
    "'2020-01-02T1' for a date-time": row(when="2020-01-02T1"),
} | {
    f"{when!a} for a date-time like 2020-01-31T22:15:00": row(when=when)
    for when in [
        "30.02.2020 10:15",
        "2020-01-02T99:99:99",
        "unknown 1",
        "7/13/1983 25:00 PM",
        "7/13/1983 13:00 AM",
        "2 juin 2020",
        "March 12, 2020, noon",
        "2020-01-02 10:15 EST",
        "2020-01-02 10:15+25:00",
    ]
}


@pytest.mark.parametrize("cause", BAD_ROWS)
def test_a_bad_row_stops_the_job(parsed, cause):
    with pytest.raises(
        wine_analysis.BadInput, match="in.csv, line \\d: .*,US,.*--skip-bad"
    ) as stop:
        parsed(table([BAD_ROWS[cause], row()]))
    assert cause in str(stop.value)


def test_bad_rows_can_be_skipped_and_counted(result, capfd):
    files = result([row(), *BAD_ROWS.values(), row()], "--skip-bad-rows")
    assert files["bottles_sold.csv"] == ["1\t2"]
    total, *reasons = capfd.readouterr().err.splitlines()
    assert total == "bad rows skipped: 28" and sum(int(line.split()[0]) for line in reasons) == 28
    assert reasons[0] == "  19 with a bad date-time"
    assert {"  1 with no price", "  1 with a bad price", "  1 with 3 cells, not 14"} < set(reasons)


def test_skipping_every_row_is_an_error(refusal, save, tmp_path):
    line = refusal(wine_analysis, save("in", "a\nb\n"), "--skip-bad-rows", tmp_path / "out")
    assert "without --skip-bad-rows" in line and not (tmp_path / "out").exists()


def test_a_short_row_is_bad_even_if_only_unused_columns_follow(parsed):
    with pytest.raises(wine_analysis.BadInput, match="14 cells, not 15"):
        parsed(table([[*HEADER, "Notes"], row()]))


def test_one_moment_at_two_offsets_is_one_transaction(parsed):
    times = ["2020-01-01T23:30:00Z", "2020-01-02T00:30:00+01:00", "2020-01-01 18:00:00-0530"]
    keys = {key for key, _ in parsed(table(row(when=when) for when in times))}
    assert keys == {"2020-01-01T23:30:00 Ann"}


def test_fractions_and_offsets_are_part_of_a_date_time(parsed):
    ends = ["", "+00:00", ".25", ".250000", "+01:00", "+0100", "+01", "+00", "-05", "-0500"]
    keys = [key for key, _ in parsed(table(row(when="2020-01-02T10:00:00" + e) for e in ends))]
    assert [keys.index(key) for key in keys] == [0, 0, 2, 2, 4, 4, 4, 0, 8, 8]


def test_each_part_file_has_its_own_layout(call, save, place, tmp_path):
    save("in/1", "\ufeff" + table([HEADER[::-1], row()[::-1]], delimiter=";"))
    save("in/2", table([row(2)]))
    save("in/3", table([HEADER, row(2)], delimiter="\t"))
    call(wine_analysis, place(tmp_path / "in"), place(tmp_path / "out"))
    assert lines_of(tmp_path / "out/most_purchased_together.csv") == ["1\t2\t1", "2\t1\t1"]


def test_a_later_header_holds_for_later_rows(result):
    text = table([row()] * 5 + [r[::-1] for r in [HEADER, *[row(2)] * 20]])
    assert result(text, parts=6)["bottles_sold.csv"] == ["2\t20", "1\t5"]


NOTES = st.lists(
    st.sampled_from(['"', ",", "\n", "\r\n", "x", table([row(99, notes="")])]), max_size=6
)
ANY_ROW = st.builds(
    row,
    st.integers(1, 4),
    st.sampled_from(["0.10", "0.20", "15"]),
    st.integers(1, 3),
    st.sampled_from(["Hall", "HALL", "é"]),
    st.sampled_from("AB"),
    notes=NOTES.map("".join),
)


@settings(max_examples=4)
@given(st.lists(ANY_ROW, min_size=3, max_size=8), st.integers(2, 6))
def test_quotes_across_any_partitions_agree_with_the_oracle(result, tmp_path, rows, parts):
    assert result(rows, parts=parts) == oracle(tmp_path / "in.csv")


def test_the_sample(call, tmp_path):
    call(wine_analysis, DATA / "wine.csv", tmp_path / "out")
    assert outputs(tmp_path / "out") == oracle(DATA / "wine.csv")


def test_times_with_and_without_seconds(result):
    files = result((CASES / "mixed_seconds.csv").read_text())
    assert files["most_purchased_together.csv"] == ["1\t2\t1", "2\t1\t1"]


def test_the_templates_cloud_options_are_accepted(call, tmp_path):
    options = "--runner Direct --project p --temp_location . --num_workers 4 --bottles_sold".split()
    call(wine_analysis, "--input", CASES / "one_purchase.csv", "--output", tmp_path / "o", *options)
    assert text_of(tmp_path / "o") == "1\t2\n"


def test_the_templates_output_may_not_be_a_folder(refusal, tmp_path):
    options = ["--input", CASES / "one_purchase.csv", "--output", f"{tmp_path}/direct/"]
    assert "not a regular file" in refusal(wine_analysis, *options, "--bottles_sold")
    assert not (tmp_path / "direct").exists()


def test_a_nul_outside_the_used_cells_does_no_harm(result):
    assert result([row(), row(notes="a\0b")])["bottles_sold.csv"] == ["1\t2"]


@pytest.mark.parametrize(
    "name, quoted",
    [
        ("two_number_styles.csv", "line 2: '1.200' is ambiguous beside '15,50'"),
        ("two_date_styles.csv", "'1/2/2020 03:04:05' is ambiguous beside '2020-01-02T03:04:05'"),
        ("nulls.csv", "has no user"),
    ],
)
def test_ambiguous_cells_are_refused(refusal, tmp_path, name, quoted):
    assert quoted in refusal(wine_analysis, CASES / name, tmp_path / "out")


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "column, cells",
    [
        ("price", ["1,250", "15,5"]),
        ("price", ["1.200", "9.99", "1.200,50"]),
        ("quantity", ["1.000", "2,0"]),
        ("when", ["1/2/2020", "13.02.2020"]),
        ("when", ["1/2/2020", "1/13/2020", "13/1/2020"]),
        ("when", ["12/1/2020 23:30-01:00", "13/1/2020 00:30Z"]),
        ("when", ["1/2/2020 10:15+01:00", "1/2/2020 09:15Z"]),
        ("when", ["1/2/2020", "43831"]),
        ("when", ["1/2/20", "1/13/20", "13/1/20"]),
    ],
)
def test_an_ambiguous_cell_among_other_styles_in_any_order(parsed, column, cells, step):
    with pytest.raises(wine_analysis.BadInput, match="is ambiguous") as stop:
        parsed(table(row(**{column: cell}) for cell in cells[::step]))
    assert all(cell in str(stop.value) for cell in (cells[0], cells[-1]))


def test_a_databases_null_is_an_empty_cell(parsed):
    assert parsed(table([row(variety="\\N")]))[0][1].variety == ""
    for column, cause in ("winery", "no winery"), ("when", "no date-time"), ("price", "price"):
        with pytest.raises(wine_analysis.BadInput, match=cause):
            parsed(table([row(**{column: "\\N"})]))


def test_a_transaction_may_span_summaries(result):
    rows = [
        row(1, notes=""),
        *[row(3, user="Bob", notes="")] * wine_analysis.ROWS_PER_BATCH,
        row(2),
    ]
    assert result(rows)["most_purchased_together.csv"] == ["1\t2\t1", "2\t1\t1", "3\tNone\t0"]


@pytest.mark.parametrize(
    "cells",
    [
        ["43831.42708", "43832.5", "43833"],
        ["Jan. 2, 2020, 10:15 a.m.", "March 12, 2020, 12:00 p.m."],
        ["1/2/20 9:05", "12/13/20 10:05"],
    ],
)
def test_dates_in_one_style_of_any_kind_are_read(parsed, cells):
    keys = [key for key, _ in parsed(table(row(when=cell) for cell in cells * 2))]
    assert keys == keys[: len(cells)] * 2 and len(set(keys)) == len(cells)


@pytest.mark.parametrize(
    "cells, transactions",
    [
        (["2 Jan 2020 22:15", "02 January 2020 10:15:00 PM"], 1),
        (["Sept. 2, 2020", "September 02, 2020", "SEP 2, 2020"], 1),
        (["02-Jan-20 9:05", "2-JAN-20 09:05"], 1),
        (["Jan.02.2020", "January.2.2020"], 1),
        (["2 June 2020", "2 July 2020", "20 June 2020", "2 June 2020 10:15"], 4),
        (["2 Jan 2020 10:15 PM", "2 Jan 2020 10:15 p.m.", "Jan  2 2020 10:15PM"], 1),
        (["2020-01-02-22.15.00.500000", "Jan  2 2020 10:15:00:500PM", "2020-01-02 22:15:00.5"], 1),
        (["43831.5", "43831.50", "43831,5", "2020-01-01T12:00:00"], 1),
        (["2020-01-02 10:15 UTC", "2020-01-02 10:15:00.000000 UTC"], 1),
        (["2 January 2020 22:15", "2020-01-02T22:15:00", "Jan 2, 2020, 10:15\u202fPM"], 1),
        (["1/2/20", "1/2/2020", "01-02-2020", "2/1/2020"], 2),
    ],
)
def test_one_moment_matches_in_any_spelling(parsed, cells, transactions):
    keys = {key for key, _ in parsed(table(row(when=cell) for cell in cells))}
    assert len(keys) == transactions


@pytest.mark.parametrize(
    "name, cells",
    [
        ("wine_styles", ["'1.200' is ambiguous", "'15,50'"]),
        ("wine_dates", ["'1/2/2020", "is ambiguous", "'2020-01-02"]),
        ("wine_split", ["'2,US,d,,10,90,", "Designation,Price,Points", "give every file a header"]),
    ],
)
def test_a_folder_is_refused_where_one_file_would_be_read_differently(
    refusal, tmp_path, name, cells
):
    line = refusal(wine_analysis, CASES / name, tmp_path / "out", "--skip-bad-rows")
    assert all(cell in line for cell in cells) and not (tmp_path / "out").exists()


def test_pieces_that_lost_a_header_with_more_columns_are_not_skipped(refusal, save, tmp_path):
    save("in/aa", table([[*HEADER, "Notes"], [*row(), "x"]]))
    save("in/a-2", table([[*row(), "x"]]))
    line = refusal(wine_analysis, tmp_path / "in", tmp_path / "out", "--skip-bad-rows")
    assert "give every file a header" in line


def test_pieces_in_the_default_order_need_no_header(call, save, tmp_path):
    save("in/aa", table([HEADER, row(price="1,200", when="1/2/2020")]))
    save("in/ab", table([row(2, "9.99", when="1/2/2020")]))
    call(wine_analysis, tmp_path / "in", tmp_path / "out")
    files = outputs(tmp_path / "out")
    assert files["dollars_sold.csv"] == ["1\t1200", "2\t9.99"]
    assert files["most_purchased_together.csv"] == ["1\t2\t1", "2\t1\t1"]


def test_a_winery_that_starts_with_a_quote_swallows_no_row(result):
    lines = result([row(winery='"Hall', quantity=2), row(winery="Alder")])[
        "winery_bottles_sold.csv"
    ]
    assert list(csv.reader(lines, delimiter="\t")) == [["'\"Hall", "2"], ["Alder", "1"]]


def test_a_bad_row_in_a_folder_names_its_file(refusal, save, tmp_path):
    for name, rows in {"a": [row()], "b": [], "c": [row(price="")], "d": [row()]}.items():
        save(f"in/{name}.csv", table(rows))
    assert "in/c.csv, line 2" in refusal(wine_analysis, tmp_path / "in", tmp_path / "out")


def test_a_quote_between_tabs_may_be_text(result, parsed):
    assert result((CASES / "quotes_as_text.tsv").read_text())["bottles_sold.csv"] == [
        "1\t1",
        "2\t1",
    ]
    [(_, sale)] = parsed("\t".join(map(str, row(winery='"Old" Hall "II"', notes='12"'))))
    assert sale.winery == '"Old" Hall "II"'


@given(st.lists(st.text('"a \t\n', max_size=8), min_size=1, max_size=3))
def test_cells_that_a_spreadsheet_quoted_between_tabs_stay_whole(parsed, notes):
    rows = [row(notes=note) for note in notes]
    assert parsed(table(rows, delimiter="\t")) == parsed(table(rows))


@pytest.mark.parametrize("delimiter", "\t;,")
def test_a_quote_that_swallows_rows_is_refused(refusal, save, tmp_path, delimiter):
    text = (CASES / "quotes_swallow.tsv").read_text().replace("\t", delimiter)
    line = refusal(wine_analysis, save("in", text), tmp_path / "out", "--skip-bad-rows")
    assert "line 3: a quote has joined several rows" in line


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("title", [[], [["Sales in 2020"]]])
def test_a_header_of_other_names_gets_the_names_that_it_lacks(parsed, delimiter, title):
    header = "id,land,wine,price,grape,maker,bottles,buyer,2020 day".split(",")
    rows = [*title, header, [1, "US", "Red", 10, "Malbec", "Hall", 1, "Ann", "2020-01-02"]]
    with pytest.raises(wine_analysis.BadInput) as stop:
        parsed(table(rows, delimiter=delimiter))
    lacking = re.findall(r"named (\w+)", str(stop.value))
    assert lacking == ["index", "winery", "variety", "quantity", "user", "datetime"]
    assert "--skip-bad-rows" not in str(stop.value)


def test_a_wide_title_above_a_right_header_is_only_a_bad_row(result):
    title = ["Wine sales", *(f"Unnamed: {place}" for place in range(1, 14))]
    assert result([title, HEADER, row()], "--skip-bad-rows")["bottles_sold.csv"] == ["1\t1"]


@pytest.fixture
def in_splits(call, save, tmp_path, monkeypatch, capfd):
    """The outputs and messages for a text in this many splits, and how often it was read."""
    monkeypatch.setattr(wine_analysis, "MIN_SPLIT_BYTES", 1)
    read, readings = wine_analysis.read_in_splits, []
    monkeypatch.setattr(
        wine_analysis, "read_in_splits", lambda *given: readings.append(1) or read(*given)
    )

    def run(text, parts, *options):
        readings.clear()
        try:
            command = [save("in.csv", text), tmp_path / "out", "--variety", "Malbec", *options]
            call(wine_analysis, *command, parts=parts)
            return (outputs(tmp_path / "out"), capfd.readouterr().err), len(readings)
        except SystemExit as stop:
            return stop.code, len(readings)

    return run


MANY = [row(i % 7, f"{i % 5}.50", user=f"u{i % 90}", notes='a "b", c') for i in range(500)]
BACKWARDS = [one[::-1] for one in [HEADER, *MANY]]
LONG_CELL = row(notes=table([row(99, notes="")] * 400))
# Each text, and whether three splits can read it.
SPLIT = {
    "plain": (table(MANY), True),
    "a title and a reordered header": (table([["Sales"], [], *BACKWARDS], delimiter=";"), True),
    "the same header again": (table(BACKWARDS * 2, delimiter="\t"), True),
    "bad rows": (table([*MANY, row(price=""), *MANY, row(user=""), ["x"]]), True),
    "a later header": (table([*MANY, *BACKWARDS]), False),
    "rows in a quoted cell": (table([*MANY[:200], LONG_CELL, *MANY[:200]]), False),
    "a long title": (table([["x" * 999]] * 90 + BACKWARDS), False),
}


@pytest.mark.parametrize("name", SPLIT)
def test_the_result_does_not_depend_on_where_splits_fall(in_splits, name):
    text, can_be_split = SPLIT[name]
    whole, _ = in_splits(text, 1, "--skip-bad-rows")
    assert whole[0]["bottles_sold.csv"] and "bad rows skipped" in whole[1]
    assert in_splits(text, 3, "--skip-bad-rows") == (whole, 1 if can_be_split else 2)
    assert in_splits(text, 23, "--skip-bad-rows")[0] == whole


@pytest.mark.parametrize(
    "rows", [[row(price="")], [row(when="1/2/2020")], [row(winery="\ufffd")]], ids=range(3)
)
def test_an_error_in_a_later_split_gets_its_true_line(in_splits, rows):
    message, readings = in_splits(table([*MANY, *rows]), 3)
    assert "in.csv, line 502: " in message and readings == 2
