"""Paths, bytes and outputs. The batch scripts share this code, so one stands for all."""

import bz2
import gzip
import io
import lzma
import os
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ngram_tasks
import task1
from tests.support import lines_of, text_of


@pytest.fixture
def counts(call, tmp_path):
    def run(source, **options):
        call(ngram_tasks, "wordcount", source, tmp_path / "out", **options)
        return dict(line.split("\t") for line in lines_of(tmp_path / "out/part-r-00000"))

    return run


@pytest.fixture
def refused(refusal, tmp_path):
    return lambda source: refusal(ngram_tasks, "wordcount", source, tmp_path / "out")


def test_a_nested_folder_of_mixed_files(counts, save, place, tmp_path):
    for name, content in {
        "a/b/deep.txt": "one",
        "empty.txt": "",
        "z.gz": gzip.compress(b"one two"),
        "y.bz2": bz2.compress(b"two\n"),
        "Montréal, [1].txt": "three",
        "_SUCCESS": "no",
        ".DS_Store": b"\0\0",
        "_tmp/part": "no",
    }.items():
        save("in/" + name, content)
    assert counts(place(tmp_path / "in")) == {"one": "2", "two": "2", "three": "1"}


def test_inputs_that_are_all_empty(counts, save, place):
    assert counts(place(save("a.txt", ""))) == {}


def test_a_glob(counts, save, place, tmp_path):
    for name in "a.txt", "b.txt", "c.log", "_d.txt":
        save("in/" + name, name)
    assert list(counts(place(tmp_path / "in/*.txt"))) == ["a.txt", "b.txt"]


@pytest.mark.parametrize("name", ["a b.txt", "a,b.txt", "a[1].txt", "a{1}%20#.txt", "a*.txt"])
def test_a_path_that_exists_is_taken_as_typed(counts, save, place, name):
    save("a1.txt", "decoy")
    assert counts(place(save(name, "right"))) == {"right": "1"}


def test_a_file_uri(counts, save):
    assert counts(f"file://{save('a.txt', 'word')}") == {"word": "1"}


def test_files_go_in_order_of_name(call, save, place, tmp_path):
    for name, city in ("b", "B"), ("a/z", "A"), ("c", "C"), ("B", "C"):
        save("second/" + name, f'{{"city": "{city}"}}')
    call(task1, save("first", '{"city": "A"}'), place(tmp_path / "second"), tmp_path / "out")
    assert text_of(tmp_path / "out") == "0 1 0 0"


@pytest.mark.parametrize("name", ["_x.txt", "a:b.txt"])
def test_a_name_that_hadoop_cannot_open(refused, save, name):
    assert f"{name}: Hadoop cannot open" in refused(save(name, "word"))


def test_globs_mean_the_same_everywhere(counts, refused, save, place, tmp_path):
    for name in "a.txt", "b.txt", "s/c.txt":
        save("in/" + name, name)
    assert list(counts(place(tmp_path / "in/[^a].txt"))) == ["b.txt"]
    assert "name the folder" in refused(place(tmp_path / "in/**/*.txt"))


@pytest.mark.parametrize("pack", [lzma.compress, gzip.compress, bz2.compress])
def test_an_archive_under_another_name(refused, save, pack):
    assert "a.txt: is an archive" in refused(save("a.txt", pack(b"words")))


def test_missing_inputs(refused, place, tmp_path):
    (tmp_path / "hollow").mkdir()
    assert "gone.txt: no such file" in refused(place(tmp_path / "gone.txt"))
    assert "*.gz: no such file" in refused(place(tmp_path / "*.gz"))
    assert "hollow: holds no file" in refused(place(tmp_path / "hollow"))
    assert not (tmp_path / "out").exists()


def test_what_cannot_be_read_is_not_taken_for_empty(refused, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/link").symlink_to("nowhere")
    assert "pipe" in refused(tmp_path / "pipe")
    assert "link: No such file" in refused(tmp_path / "in")
    assert "nosuch" in refused("nosuch:/a.txt")


@pytest.mark.parametrize("suffix, pack", [(".gz", gzip.compress), (".bz2", bz2.compress)])
@pytest.mark.parametrize("kept", [0, 0.6, 0.99999])
def test_a_cut_archive(refused, save, place, suffix, pack, kept):
    whole = pack(" ".join(map(str, Random(1).sample(range(10**6), 9000))).encode())
    assert f"cut{suffix}" in refused(place(save("cut" + suffix, whole[: int(len(whole) * kept)])))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_a_byte_order_mark_and_any_line_ends(counts, save, place, end):
    text = f"\ufeffa b{end}a \ufffd{end}"
    assert counts(place(save("a.txt", text))) == {"a": "2", "b": "1", "\ufffd": "1"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_other_encodings_are_refused(refused, save, place, encoding):
    text = "café cafè" if encoding == "cp1252" else "plain words\n"
    line = refused(place(save("a.txt", text.encode(encoding))))
    assert "a.txt: not UTF-8" in line and "iconv" in line


@given(
    st.lists(st.sampled_from([b"a", b"\xc3\xa9", b" ", b"\r", b"\n", b"\v"]), max_size=40),
    st.integers(1, 9),
)
def test_byte_ranges_cover_a_file_once_and_cut_no_word(pieces, step):
    data, blocks = b"".join(pieces), []
    for start in range(0, len(data), step):
        stream = io.BufferedReader(io.BytesIO(data), 4)
        if stream.seek(start):
            ngram_tasks.rest_of_record("f", stream)
        blocks += [b for _, _, b in ngram_tasks.cut_blocks("f", stream, not start, start + step)]
    assert b"".join(blocks) == data
    assert all(block[-1] in b" \r\n" for block in blocks[:-1])


def test_a_rerun_replaces_only_its_own_files(call, save, place, tmp_path):
    save("out/notes.txt", "mine")
    for word in "old", "new":
        call(ngram_tasks, "wordcount", save("a.txt", word), place(tmp_path / "out"))
    checksums = [] if place is str else list(tmp_path.glob("out/.*.crc"))  # Hadoop's own
    assert {p.name: text_of(p) for p in (tmp_path / "out").iterdir() if p not in checksums} == {
        "notes.txt": "mine",
        "part-r-00000": "new\t1\n",
        "_SUCCESS": "",
    }


def test_a_failed_run_leaves_earlier_results(refusal, save, place, tmp_path):
    save("out/part-r-00000", "earlier")
    refusal(ngram_tasks, "wordcount", save("a.txt", b"caf\xe9"), place(tmp_path / "out"))
    assert {p.name: text_of(p) for p in (tmp_path / "out").iterdir()} == {"part-r-00000": "earlier"}


def test_a_private_result_stays_private(counts, save):
    (earlier := save("out/part-r-00000", "")).chmod(0o600)
    counts(save("a.txt", "word"))
    assert earlier.stat().st_mode & 0o777 == 0o600


def test_an_output_may_not_touch_an_input(refusal, save, place, tmp_path):
    part = save("in/part-r-00000", "word")
    for source, output in (part.parent, part.parent / "deep/out"), (part, part.parent):
        assert "inside the input" in refusal(ngram_tasks, "lengths", place(source), place(output))
    (tmp_path / "link").symlink_to(part.parent)
    assert "inside the input" in refusal(ngram_tasks, "lengths", part, tmp_path / "link")
    assert list(part.parent.iterdir()) == [part] and text_of(part) == "word"


def test_an_unwritable_output_is_found_before_the_work(refusal, save, place, tmp_path):
    bad_input = save("a.txt", b"caf\xe9")
    save("taken/part-r-00000/x", "")
    for output in save("file", ""), tmp_path / "taken":
        line = refusal(ngram_tasks, "wordcount", bad_input, place(output))
        assert output.name in line and "UTF-8" not in line


def test_a_large_result_is_sorted_by_spark_and_fetched_in_pieces(sc, monkeypatch):
    monkeypatch.setattr(ngram_tasks, "MAX_HELD", 50)
    rows = [(key, "x") for key in Random(1).sample(range(1000), 230)]
    ordered = ngram_tasks.in_order(sc.parallelize(rows, 3))
    assert not isinstance(ordered, list) and list(ordered) == sorted(rows)


def test_a_full_tally_is_handed_on(monkeypatch):
    monkeypatch.setattr(ngram_tasks, "MAX_HELD", 1)
    assert list(ngram_tasks.tally(["aab", "a"])) == [("a", 2), ("b", 1), ("a", 1)]
