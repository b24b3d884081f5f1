import statistics
from datetime import datetime
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import task2
from tests.support import finished, json_lines, lines_of, lone_copy, text_of, until
from tools.inputs import synthetic
from tools.measuring import accuracy
from tools.stream_server import StreamServer


def test_trailing_zeros():
    assert [task2.trailing_zeros(v) for v in (1, 2, 12, 2**31, 2**40, 0)] == [0, 1, 2, 31, 31, 0]


def test_the_bitmaps_fit_in_8_kib():
    sketch = task2.build_sketch(map(str, range(20_000)))
    assert sum((bitmaps.bit_length() + 7) // 8 for bitmaps in sketch) <= 8192


def test_the_median_of_group_means_ignores_one_wild_group():
    sketch = task2.build_sketch(map(str, range(70)))
    assert abs(task2.estimate([2**3000 - 1] * 4 + sketch[4:]) - 70) <= 3


@pytest.mark.parametrize(
    "count, trials, rmse",
    [(10, 100, 0.015), (70, 100, 0.015), (300, 100, 0.015), (5000, 100, 0.02)],
)
def test_accuracy_on_look_alike_keys(count, trials, rmse):
    errors = [accuracy.estimates([], count, seed)[0] / count - 1 for seed in range(trials)]
    assert statistics.mean(e * e for e in errors) ** 0.5 <= rmse
    assert abs(statistics.mean(errors)) <= 0.005


@given(st.lists(st.text(max_size=3), min_size=1, max_size=40))
def test_the_textbook_estimate_is_the_median_of_group_means_of_2_to_the_r(keys):
    columns = zip(*(task2.hashes(key, 16) for key in keys), strict=True)
    binary = [[bin(value) for value in column] for column in columns]
    powers = [2 ** max(len(bits) - len(bits.rstrip("0")) for bits in column) for column in binary]
    expected = round(statistics.median(sum(powers[i : i + 4]) / 4 for i in range(0, 16, 4)))
    assert task2.estimate(task2.build_sketch(keys), task2.textbook_estimate) == expected


@pytest.mark.parametrize("seed", range(20))
def test_the_textbook_estimator_works_with_the_handouts_short_hashes(monkeypatch, seed):
    rng, p = Random(seed), 1_000_003
    pairs = [(rng.randrange(1, p), rng.randrange(p)) for _ in range(task2.HASHES)]

    def hashes(key, count):
        return [(a * int.from_bytes(key.encode()) + b) % p % 4096 for a, b in pairs]

    monkeypatch.setattr(task2, "hashes", hashes)
    sketch = task2.build_sketch(synthetic.city_names(rng, 200))
    assert 100 <= task2.estimate(sketch, task2.textbook_estimate) <= 1000


def test_a_run_with_the_textbook_estimator(tmp_path):
    cities = [f"c{i}" for i in range(24)]
    expected = task2.estimate(task2.build_sketch(cities), task2.textbook_estimate)
    lines = json_lines(*({"city": city} for city in cities)).encode().splitlines()
    options = ["--estimator", "textbook", "--batch", 1, "--slide", 1]
    with (
        StreamServer(lines, 0, 0, in_order=True) as server,
        lone_copy(tmp_path, "task2.py", server.port, tmp_path / "out", *options) as job,
    ):
        until(lambda: ",24," in text_of(tmp_path / "out"), job)
    assert expected != 24 and lines_of(tmp_path / "out")[-1].endswith(f",24,{expected}")


def test_the_measurement_builds_the_scripts_sketch():
    keys = [f"é{i}" for i in range(3000)]
    assert accuracy.sketch_of(accuracy.hash_table(keys, task2.HASHES)) == task2.build_sketch(keys)


@settings(max_examples=4)
@given(st.lists(st.text(max_size=2), max_size=30), st.integers(1, 5))
def test_a_row_does_not_depend_on_partitions(sc, cities, parts):
    lines = json_lines(*({"city": city} for city in cities)).splitlines()
    window = sc.parallelize(lines, parts).mapPartitions(task2.summarise).collect()
    expected = f"{len(set(cities))},{task2.estimate(task2.build_sketch(cities))}"
    assert task2.window_row(datetime(2019, 4, 4, 18, 3, 20), window, task2.bitmap_estimate) == (
        f"2019-04-04 18:03:20,{expected}\n"
    )


def test_an_accent_may_be_one_character_or_two():
    assert task2.parse_city('{"city": "Montre\u0301al"}') == "Montr\xe9al"


def test_an_empty_window():
    assert task2.window_row(datetime(2020, 1, 1), [], task2.textbook_estimate).endswith(",0,0\n")


def test_unreadable_lines_are_counted():
    lines = ['{"city": ""}', '{"city": null}', "{}", " ", '{"city": "cu', "[]", '{"city": 1}']
    [summary] = task2.summarise([*lines, '{"city": "Montr\ufffdal"}', '{"name": "\ufffd"}'])
    assert (summary.cities, len(summary.skipped), summary.skipped[0]) == ({""}, 6, "{}")


def test_a_lone_copy_on_one_thread_counts_what_was_sent_and_then_forgets_it(tmp_path):
    lines = [
        b"not json",
        *json_lines(*({"city": f"市{i % 24}"} for i in range(60))).encode().splitlines(),
    ]
    timing = ["--batch", 1, "--window", 4, "--slide", 2, "--duration", 10]
    with StreamServer(lines, 0, 0, in_order=True) as server:
        output = finished(
            lone_copy(
                tmp_path,
                "task2.py",
                server.port,
                tmp_path / "out",
                *timing,
                options=["--master", "local[1]"],
            )
        )
        assert len(server.clients) == 1
    header, *rows = lines_of(tmp_path / "out")
    stamps = [datetime.fromisoformat(row[:19]).timestamp() for row in rows]
    assert header == "Time,Ground Truth,Estimation"
    assert stamps == [stamps[0] + 2 * i for i in range(len(rows))] and len(rows) >= 3
    assert all(row in output for row in rows)
    assert [row[20:] for row in rows if row[20:] != "0,0"] == ["24,24"] * 2
    assert "unreadable lines skipped: 1\n" in output
