import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import common_words
from tests.support import CASES, finished, lines_of, lone_copy
from tools.grading.assignments.common_words import oracle

SUGAR = [
    "he put some sugar into his coffee, as he always did.",
    "he had sugar in his coffee, though he is diabetic and he suffer.",
    "as had",
]
TEXT = st.lists(st.sampled_from([*"abAé,  \n\v"]), min_size=1, max_size=60).map("".join)


@pytest.fixture
def result(call, save, tmp_path):
    def run(texts, *options, **settings):
        paths = [save(str(i), text) for i, text in enumerate(texts)]
        call(common_words, *paths, tmp_path / "out", *options, **settings)
        return lines_of(tmp_path / "out/part-r-00000")

    return run


def test_the_handouts_example_from_a_lone_copy(save, tmp_path):
    paths = [save(str(i), text) for i, text in enumerate(SUGAR)]
    finished(lone_copy(tmp_path, "common_words.py", *paths, tmp_path / "out"))
    assert lines_of(tmp_path / "out/part-r-00000") == ["2\the", "1\tcoffee,", "1\this", "1\tsugar"]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "_SUCCESS",
        "part-r-00000",
    ]


def test_top_and_min_length(result):
    assert result(SUGAR, "--top", 2, "--min-length", 3) == ["1\tcoffee,", "1\this"]
    assert result(["éé abc", "éé abc", ""], "--min-length", 3) == ["1\tabc"]


def test_stop_words_keep_their_case_through_a_mark_and_crlf(result):
    assert result(["the The a b"] * 2 + ["\ufeffthe\r\na\r\n"]) == ["1\tThe", "1\tb"]


def test_empty_inputs(result):
    assert result(["", "word", ""]) == []


def test_inputs_in_different_places(call, save, uri, tmp_path):
    text = save("text", "a a b")
    call(common_words, text, uri(text), save("stop", "b"), tmp_path / "out")
    assert lines_of(tmp_path / "out/part-r-00000") == ["2\ta"]


@settings(max_examples=4)
@given(st.tuples(TEXT, TEXT, st.sampled_from(["", "a", "A é"])), st.integers(1, 5))
def test_any_partitions_agree_with_the_oracle(result, tmp_path, texts, parts):
    assert result(texts, parts=parts) == oracle(*(tmp_path / i for i in "012"))[:20]


@pytest.mark.parametrize(
    "first, second, stop",
    [
        (b"caf\xe9", "café", ""),
        ("plain words".encode("utf-16"), "plain words", ""),
        ("café", "café", b"caf\xe9"),
        ("テスト".encode("shift_jis"), "テスト", ""),
    ],
)
def test_bad_bytes_that_could_change_the_top_name_their_input(
    refusal, save, tmp_path, first, second, stop
):
    paths = [save(name, text) for name, text in [("a", first), ("b", second), ("stop", stop)]]
    line = refusal(common_words, *paths, tmp_path / "out")
    assert str(paths[2 if stop else 0]) in line and "not UTF-8 text; unpack" in line


def test_bad_bytes_that_cannot_change_the_top_do_no_harm(result):
    assert result([b"tea tea caf\xe9", "tea tea café", ""], "--top", 1) == ["2\ttea"]
    assert result(["чай чай дом".encode()[:-1], "чай чай", ""], "--top", 1) == ["2\tчай"]


def test_a_utf_16_file_in_a_folder_is_refused_by_name(refusal, tmp_path):
    paths = [CASES / "cw_utf16" / name for name in ("one.txt", "two", "stop.txt")]
    line = refusal(common_words, *paths, tmp_path / "out", "--top", 1)
    assert "two/b.txt is not UTF-8" in line


def test_a_rare_damaged_copy_of_a_top_word_is_refused(refusal, save, tmp_path):
    first, stop = save("first", "café " * 9), save("stop", "")
    save("second/a", "café " * 5)
    save("second/b", "café".encode("cp1252"))
    line = refusal(common_words, first, tmp_path / "second", stop, tmp_path / "out", "--top", 1)
    assert "second/b is not UTF-8" in line
