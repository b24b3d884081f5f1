import gzip
import os
import sys
import venv
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ngram_tasks
from tests.support import DATA, finished, lines_of, lone_copy
from tools.grading.assignments.ngrams import oracle

FOX = "The quick brown fox jumps\nover the lazy dog.\n"
FOXES = """the quick brown fox jumps over the lazy dogs.
the Quick Brown fox jumps Over the Lazy dogs.
the Quick Brown fox Jumps Over the Lazy ‘‘dogs’’.
"""
TEXT = st.lists(st.sampled_from([*"aZb  \n\t\f\r\v1?é\u00a0", "a b a "]), max_size=60).map("".join)


@pytest.fixture
def result(call, save, tmp_path):
    def run(job, source, *numbers, **options):
        path = save("in.txt", source) if isinstance(source, str) else source
        call(ngram_tasks, job, path, tmp_path / "out", *numbers, **options)
        return lines_of(tmp_path / "out/part-r-00000")

    return run


def test_the_handouts_examples(result):
    assert result("lengths", FOX) == ["3 3", "4 3", "5 3"]
    assert result("count", "‘" + FOX, 2) == [
        "b f 1",
        "f j 1",
        "j o 1",
        "l d 1",
        "o t 1",
        "q b 1",
        "t l 1",
    ]
    certain = ["q b", "b f", "o t", "l d", "d t", "Q B", "B f", "O t", "L d", "J O"]
    assert result("rf", FOXES, 2, 0.6) == sorted(["f j 0.66666667", *(f"{g} 1" for g in certain)])


def test_only_five_characters_separate_words(result):
    assert result("wordcount", "a\u00a0b a\vb\fa\x1cb\ta\vb") == [
        "a\vb\t2",
        "a\x1cb\t1",
        "a\u00a0b\t1",
    ]


def test_lengths_are_in_characters_and_sorted_as_numbers(result):
    assert result("lengths", "naïve 0123456789 😀😀") == ["2 1", "5 1", "10 1"]


def test_theta_is_compared_exactly(result):
    text = "a b a c a c"
    assert result("rf", text, 2, "0.3333333333333333333") == [
        "a b 0.33333333",
        "a c 0.66666667",
        "b a 1",
        "c a 1",
    ]
    assert "a b 0.33333333" not in result("rf", text, 2, "0.3333333333333333334")


@pytest.mark.parametrize("parts", [1, 10])
@pytest.mark.parametrize("n", [2, 8])
def test_eight_words_on_four_lines_in_any_partitions(result, parts, n):
    grams = [" ".join("abcdefgh"[i : i + n]) + " 1" for i in range(9 - n)]
    assert result("count", "a b\nc ddddd\n\n\ne f\ng h", n, parts=parts) == grams


def test_ngrams_do_not_cross_files(call, save, place, tmp_path):
    for name, text in {"1": "a b", "2": "c", "3": "", "4": "d e"}.items():
        save("in/" + name, text)
    call(ngram_tasks, "count", place(tmp_path / "in"), tmp_path / "out", 2)
    assert lines_of(tmp_path / "out/part-r-00000") == ["a b 1", "d e 1"]


@pytest.mark.parametrize("job", [["wordcount"], ["lengths"], ["count", 3], ["rf", 3, 0]])
def test_an_empty_input(result, job):
    assert result(job[0], "", *job[1:]) == []


@given(TEXT.map(str.encode) | st.binary(max_size=20))
def test_numpy_finds_the_same_initials(text):
    assert ngram_tasks.initials_with_numpy(text) == ngram_tasks.initials(text)


@given(TEXT.map(str.encode))
def test_numpy_counts_the_same_lengths(text):
    assert ngram_tasks.count_lengths_with_numpy(text) == ngram_tasks.count_lengths(text)


def added_up(pairs):
    return sum((Counter({ngram: count}) for ngram, count in pairs), Counter())


@pytest.mark.parametrize("n", range(1, 11))
@given(st.lists(st.text("aAzZZZ?", max_size=30).map(str.encode), max_size=4), st.integers(1, 120))
def test_numpy_counts_the_same_ngrams(n, runs, copies):
    runs = [*runs, b"Z" * 11] * copies
    plain = added_up(ngram_tasks.count_ngrams(runs, n))
    assert added_up(ngram_tasks.count_ngrams_with_numpy(runs, n)) == plain


def test_numpy_hands_on_its_counts_before_it_has_seen_all_distinct_ngrams():
    rng, letters = Random(1), bytes(ngram_tasks.INITIALS[1 + byte % 52] for byte in range(256))
    runs = (rng.randbytes(6009).translate(letters) for _ in range(250))
    counts = ngram_tasks.count_ngrams_with_numpy(runs, 10)
    first = next(counts)
    assert len(list(runs)) == 50 and first[1] + sum(count for _, count in counts) == 200 * 6000


@given(st.lists(st.lists(st.text("ab", max_size=4), max_size=4), max_size=4), st.integers(1, 5))
def test_runs_and_edges_hold_each_ngram_once_and_one_edge_a_split(splits, n):
    blocks = [
        ngram_tasks.Block(ngram_tasks.Split("file", start, 1), " ".join(letters).encode())
        for start, split in enumerate(splits)
        for letters in split
    ]
    edges = []
    runs = list(ngram_tasks.overlapping_runs(blocks, n, edges.append))
    runs += ngram_tasks.crossing_runs(edges, n)
    whole = "".join(map("".join, splits)).encode()
    expected = Counter(whole[i : i + n] for i in range(len(whole) - n + 1))
    assert dict(ngram_tasks.count_ngrams(runs, n)) == expected
    assert len(edges) == sum(map(bool, splits))


@pytest.mark.skipif("SPARK_SUBMIT" in os.environ, reason="the graders' stack has no NumPy anyway")
def test_executors_without_numpy_under_a_driver_with_it(tmp_path):
    venv.create(tmp_path / "bare")
    pythons = {
        "PYSPARK_DRIVER_PYTHON": sys.executable,
        "PYSPARK_PYTHON": f"{tmp_path}/bare/bin/python",
    }
    text = Path(os.environ.get("REAL_DATA", ""), "ngrams/kjv.txt")
    text = text if text.exists() else DATA / "text/harbour.txt"
    finished(lone_copy(tmp_path, "ngram_tasks.py", "rf", text, tmp_path / "out", 3, 0, env=pythons))
    assert lines_of(tmp_path / "out/part-r-00000") == oracle("rf", [text], 3)


@settings(max_examples=8)
@given(
    st.lists(TEXT, min_size=2, max_size=2),
    st.integers(1, 5),
    st.integers(1, 5),
    st.sampled_from(["wordcount", "lengths", "count", "rf"]),
)
def test_byte_ranges_and_hadoop_agree_with_the_oracle(
    call, save, uri, tmp_path, texts, n, parts, job
):
    paths = [save(f"in/{i}.txt", text) for i, text in enumerate(texts)]
    numbers = {"count": [n], "rf": [n, "0.25"]}.get(job, [])
    for source in tmp_path / "in", uri(tmp_path / "in"):
        call(ngram_tasks, job, source, tmp_path / "out", *numbers, parts=parts)
        assert lines_of(tmp_path / "out/part-r-00000") == oracle(job, paths, *numbers)


def test_the_sample(call, tmp_path):
    text = DATA / "text/harbour.txt"
    call(ngram_tasks, "rf", text, tmp_path / "out", 12, 0)
    assert lines_of(tmp_path / "out/part-r-00000") == oracle("rf", [text], 12)


@given(TEXT.map(str.encode), st.integers(1, 9))
def test_splits_cover_a_file_once_and_cut_no_word(text, step):
    splits = [(start, min(start + step, len(text))) for start in range(0, len(text), step)]
    blocks = [block for split in splits for block in ngram_tasks.split_into_blocks(text, *split)]
    assert b"".join(blocks) == text
    assert all(block[0] in b" \t\n\r\f" for block in blocks[1:])


@pytest.mark.parametrize("master, sizes", [("yarn", [3] * 2 + [4] * 6), ("local[2]", [15, 15])])
def test_files_are_shared_evenly_and_locally_one_task_a_core(sc, save, monkeypatch, master, sizes):
    monkeypatch.setattr(sc, "master", master)
    files = {str(save(f"text/{number}", "a")): 2**25 for number in range(30)}  # as if 1 GB
    assert sorted(ngram_tasks.read_blocks(sc, files).glom().map(len).collect()) == sizes


def test_long_ngrams_are_kept_as_bytes_and_not_as_tuples():
    assert ngram_tasks.ngrams(b"a" * 101, 100) == [b"a" * 100] * 2


def test_the_fast_path_drops_a_byte_order_mark(result):
    assert result("wordcount", "\ufeffa b\r\na\r") == ["a\t2", "b\t1"]


def test_plain_empty_and_compressed_files_together(result, save, tmp_path):
    for name, content in {"a [1].txt": "one", "b.txt": ""}.items():
        save(f"in/{name}", content)
    assert result("wordcount", tmp_path / "in") == ["one\t1"]
    save("in/c.gz", gzip.compress(b"one two"))
    assert result("wordcount", tmp_path / "in") == ["one\t2", "two\t1"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused(refusal, save, place, tmp_path, encoding):
    text = place(save("a.txt", "café".encode(encoding)))
    assert "a.txt is not UTF-8" in refusal(ngram_tasks, "wordcount", text, tmp_path / "out")


def test_a_real_replacement_character_is_a_word_in_a_local_file(result, refusal, save, uri):
    text = save("a.txt", "a \ufffd")
    assert result("wordcount", text) == ["a\t1", "\ufffd\t1"]
    assert "not UTF-8" in refusal(ngram_tasks, "wordcount", uri(text), text.with_name("out"))


def test_bad_bytes_do_no_harm_to_initials(call, save, place, tmp_path):
    text = save("a.txt", "un café à toi et".encode("cp1252"))
    call(ngram_tasks, "count", place(text), tmp_path / "out", 2)
    assert lines_of(tmp_path / "out/part-r-00000") == ["t e 1", "u c 1"]
