import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import task1
from tests.support import DATA, json_lines, text_of
from tools.grading.assignments.bloom import cities as cities_in
from tools.measuring import accuracy

CITIES = st.lists(st.sampled_from(["A", "a", "A ", "", "é", None]), min_size=1, max_size=12)


def rows(*cities):
    return json_lines(*({"city": city} for city in cities))


@pytest.fixture
def result(call, save, tmp_path):
    def run(first, second, **options):
        call(task1, save("first", first), save("second", second), tmp_path / "out", **options)
        return text_of(tmp_path / "out")

    return run


def test_cities_are_exact_strings(result):
    second = rows("Nashville", "Louisville", "nashville", "", None) + '{"name": "no city"}'
    assert result(rows("Nashville", "", None), second) == "1 0 0 1 0 0"


def test_an_accent_may_be_one_character_or_two(result):
    assert result(rows("Montre\u0301al"), rows("Montr\xe9al", "Montreal")) == "1 0"


@pytest.mark.parametrize("first", ["", "\n", rows(None)])
def test_a_first_file_without_a_city_is_refused(refusal, save, tmp_path, first):
    line = refusal(task1, save("first", first), save("second", rows("A")), tmp_path / "out")
    assert '/first has a "city"' in line and not (tmp_path / "out").exists()


def test_an_empty_second_file(result):
    assert result(rows("A"), "\n") == ""


def test_json_lines_as_people_save_them(result):
    second = (
        '\ufeff{"city": "A"}\r\r\n\n \t\n{"in": {"city": "A"}}\r{"city": "B\u2028C"}\n'
        '\ufeff{"city": "\\ud83d"}\n{"city": "\\ufffd"}\n{"city": "\\u0041"}'
    )
    assert result(rows("A", "B\u2028C", "\ufffd"), second) == "1 0 1 0 1 1"


def test_bad_bytes_outside_the_city_change_nothing(result):
    assert result(b'{"name": "Caf\xe9", "city": "A"}', rows("A")) == "1"


@pytest.mark.parametrize(
    "content, cause",
    [
        (json.dumps([{"city": "A"}]), "JSON Lines"),
        (json.dumps({"city": "A"}, indent=2), "JSON Lines"),
        (rows("A") + '{"city": "cut', '\'{"city": "cut\''),
        (rows("A") + "7", "one business a line: '7'"),
        (rows(7), '{"city": 7}'),
        ('{"City": "A"}', 'has a "city"'),
        (b'{"city": "Montr\xe9al"}', "not UTF-8"),
        pytest.param('{"a":' * 100_000, "JSON Lines", id="deep"),
    ],
)
def test_bad_inputs(refusal, save, tmp_path, content, cause):
    line = refusal(task1, save("good", rows("A")), save("bad", content), tmp_path / "out")
    assert "/bad " in line and cause in line and not (tmp_path / "out").exists()


def test_nesting_far_beyond_real_records_is_read(result):
    assert result('{"city": "A", "a": ' + "[" * 500 + "]" * 500 + "}", rows("A")) == "1"


@settings(max_examples=4)
@given(CITIES.filter(lambda cities: set(cities) != {None}), CITIES, st.integers(1, 5))
def test_any_partitions_agree_with_a_set(result, first, second, parts):
    expected = " ".join(str(int(city is not None and city in first)) for city in second)
    assert result(rows(*first), rows(*second), parts=parts) == expected


def test_the_hash_functions_never_change():
    # The first 16 bytes of SHAKE128 of nothing, from its standard.
    digest = bytes.fromhex("7f9c2ba4e88f827d616045507605853e")
    assert task1.hashes("", 2) == tuple(int.from_bytes(digest[i : i + 8], "little") for i in (0, 8))


@pytest.mark.parametrize("keys", [10, 100, 5000])
@pytest.mark.parametrize("fpr", [1e-2, 1e-3, 1e-6])
def test_filters_meet_their_rate(keys, fpr):
    blooms = [accuracy.filled(seed, (keys, fpr)) for seed in range(5)]
    assert all(fpr / 1000 < bloom.expected_rate() <= 1.5 * fpr for bloom in blooms)
    assert sum(accuracy.false_positives(blooms, 0, 50_000)) <= 1.5 * fpr * 250_000 + 1


def test_the_measurement_probes_as_the_filter_does():
    bloom = accuracy.filled(1, (100, 0.05))
    hits = sum(f"Unseen {i}ville" in bloom for i in range(5000))
    assert accuracy.false_positives([bloom], 0, 5000) == [hits] and hits > 0


def test_the_samples(call, tmp_path, capsys):
    first, second = DATA / "yelp/first.json", DATA / "yelp/second.json"
    call(task1, first, second, tmp_path / "new/out")
    output = "".join(capsys.readouterr())
    truth = map(set(cities_in(first)).__contains__, cities_in(second))
    assert text_of(tmp_path / "new/out") == " ".join(str(int(seen)) for seen in truth)
    assert re.search(r"\d+ keys, \d+ bits, 20 hash functions, expected .* rate \S+e-07", output)
