"""Paths, bytes and outputs. The batch scripts share this code, so one stands for all."""

import bz2
import gzip
import io
import lzma
import os
import stat
from contextlib import chdir, redirect_stdout
from random import Random
from types import SimpleNamespace

import pytest

import common_words
import ngram_tasks
import task1
import tweet_analysis
import wine_analysis
from tests.support import CASES, json_lines, lines_of, text_of, tweet


@pytest.fixture
def command(save, tmp_path):
    """A text in common with itself gives its word counts, and common_words.py uses textFile."""
    return lambda source: [common_words, source, source, save("stop", ""), tmp_path / "out"]


@pytest.fixture
def counts(call, command, tmp_path):
    def run(source):
        call(*command(source))
        return dict(line.split("\t")[::-1] for line in lines_of(tmp_path / "out/part-r-00000"))

    return run


@pytest.fixture
def refused(refusal, command):
    return lambda source: refusal(*command(source))


def test_a_nested_folder_of_mixed_files(counts, save, place, tmp_path):
    for name, content in {
        "a/b/deep.txt": "one",
        "empty.txt": "",
        "z.gz": gzip.compress(b"one two"),
        "y.bz2": bz2.compress(b"two\n"),
        "Montréal, [1].txt": "three",
        "empty.bz2": bz2.compress(b""),
        "_SUCCESS": "no",
        ".DS_Store": b"\0\0",
        "_temporary/0/part": "no",
        "_committed_12": "no",
        "__MACOSX/a.txt": "no",
        "Thumbs.db": b"\0\0",
        "a/desktop.ini": "no",
        "z.gz\uf03aZone.Identifier": "no",
    }.items():
        save("in/" + name, content)
    assert counts(place(tmp_path / "in")) == {"one": "2", "two": "2", "three": "1"}


def test_inputs_that_are_all_empty(counts, save, place):
    assert counts(place(save("a.txt", ""))) == {}


def test_a_glob(counts, save, place, tmp_path):
    for name in "a.txt", "b.txt", "c.log", ".d.txt":
        save("in/" + name, name)
    assert list(counts(place(tmp_path / "in/*.txt"))) == ["a.txt", "b.txt"]
    assert list(counts(place(tmp_path / "in/[^a].txt"))) == ["b.txt"]
    assert list(counts(place(tmp_path / "in/{a,c}.*"))) == ["a.txt", "c.log"]


@pytest.mark.parametrize("name", ["a[1].txt", "a, {1}%20#*.txt", "a,b/c, d,/e\\,[f].txt"])
def test_a_path_that_exists_is_taken_as_typed(counts, save, place, name):
    save("a1.txt", "decoy")
    assert counts(place(save(name, "right"))) == {"right": "1"}


@pytest.mark.parametrize("folder, pattern", [("hw[1]", "t/*.txt"), ("hw[1]/t", "../t/*.txt")])
def test_the_working_folders_name_is_no_pattern(counts, save, tmp_path, folder, pattern):
    save("hw1/t/a.txt", "decoy")
    save("hw[1]/t/a.txt", "right")
    with chdir(tmp_path / folder):
        assert counts(pattern) == {"right": "1"}


@pytest.mark.parametrize("pattern", ["*.txt", "{a,b}.txt"])
def test_a_folder_that_exists_is_no_pattern(counts, refused, save, place, tmp_path, pattern):
    save("hw1/a.txt", "decoy")
    save("hw1/only.log", "decoy")
    save("hw[1]/a.txt", "right")
    assert counts(place(tmp_path / "hw[1]" / pattern)) == {"right": "1"}
    assert "holds no file" in refused(place(tmp_path / "hw[1]/*.log"))


def test_two_stars_match_every_level_or_are_refused(counts, refused, save, uri, tmp_path):
    save("in/a.txt", "top")
    save("in/b/c/d.txt", "deep")
    assert counts(tmp_path / "in/**/*.txt") == {"deep": "1", "top": "1"}
    assert "give the folder" in refused(uri(tmp_path / "in/**/*.txt"))


def test_a_colon_is_refused_unless_it_is_in_a_side_file(counts, refused, save, tmp_path):
    save("in/a.txt", "word")
    save("in/a.txt:Zone.Identifier", "[ZoneTransfer]")
    assert counts(tmp_path / "in") == counts(tmp_path / "in/a*") == {"word": "1"}
    assert "names with a colon" in refused(tmp_path / "in/*.{txt,md}")
    for name in "in/10:30.txt", "10:30/a.txt":
        assert f"{name}: Spark cannot read a path with a colon" in refused(save(name, "x").parent)


def test_a_file_uri(counts, save):
    assert counts(f"file://{save('a.txt', 'word')}") == {"word": "1"}


def test_files_go_in_order_of_name(call, save, place, tmp_path):
    for name, city in ("b", "B"), ("a/z", "A"), ("c", "C"), ("B", "C"):
        save("second/" + name, f'{{"city": "{city}"}}')
    call(task1, save("first", '{"city": "A"}'), place(tmp_path / "second"), tmp_path / "out")
    assert text_of(tmp_path / "out") == "0 1 0 0"


@pytest.mark.parametrize("pack", [lzma.compress, gzip.compress, bz2.compress])
def test_an_archive_under_another_name(refused, save, pack):
    assert "a.txt is not UTF-8 text; unpack it" in refused(save("a.txt", pack(b"words")))


def test_missing_inputs(refused, place, tmp_path):
    (tmp_path / "hollow").mkdir()
    assert "gone.txt holds no file" in refused(place(tmp_path / "gone.txt"))
    assert "*.gz holds no file" in refused(place(tmp_path / "*.gz"))
    assert "hollow holds no file" in refused(place(tmp_path / "hollow"))
    assert not (tmp_path / "out").exists()


def test_what_cannot_be_read_is_not_taken_for_empty(refused, save, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/link").symlink_to("nowhere")
    assert "pipe" in refused(tmp_path / "pipe")
    assert "link: Spark cannot read a pipe, a broken link" in refused(tmp_path / "in")
    assert "a hidden file" in refused(save(".a.txt", "word"))
    assert "No FileSystem for scheme" in refused("nosuch:/a.txt")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_other_encodings_are_refused(refused, save, place, encoding):
    text = "café cafè" if encoding == "cp1252" else "plain words\n"
    line = refused(place(save("a.txt", text.encode(encoding))))
    assert "a.txt is not UTF-8" in line and "iconv" in line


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


def test_an_output_may_not_touch_an_input(refusal, save, place, tmp_path):
    part = save("in/part-r-00000", "word")
    folder = part.parent
    for source, output in (folder, folder / "deep/out"), (part, folder), (folder / "p*", folder):
        assert "inside the input" in refusal(ngram_tasks, "lengths", place(source), place(output))
    (tmp_path / "link").symlink_to(part.parent)
    assert "inside the input" in refusal(ngram_tasks, "lengths", part, tmp_path / "link")
    assert list(part.parent.iterdir()) == [part] and text_of(part) == "word"


@pytest.mark.parametrize("name", ["_bob_.txt", "_bob_/a.txt"])
def test_data_under_a_name_that_spark_skips_is_refused_by_name(refused, save, place, name):
    folder = save("in/ann.txt", "one").parent
    save(f"in/{name}", "two")
    for source in folder, folder / "*":
        assert f"in/{name.split('/')[0]}: Spark skips" in refused(place(source))


def test_names_with_commas_need_no_listing_of_their_folder(sc, save):
    """Hadoop lists a folder for each name in it that has a wildcard, which takes minutes."""
    pattern = common_words.escape_glob(name := str(save("Roe, Jane/Roe, J. - 7.txt", "word")))
    fs = sc._jvm.org.apache.hadoop.fs
    [expanded] = fs.GlobExpander.expand(pattern)
    assert not any(fs.GlobPattern(part).hasWildcard() for part in expanded.split("/"))
    assert common_words.read_lines(sc, {name: 4}).collect() == ["word"]


@pytest.mark.parametrize("source", ["gs://typo/a.txt", "gs://typo/in/*.txt"])
def test_a_mistyped_bucket_holds_no_file(monkeypatch, source):
    def hadoop_path(sc, path):
        assert path.startswith("gs://typo"), "Google's connector raises for a path with no bucket"
        return SimpleNamespace(exists=lambda _: False, globStatus=lambda _: None), path

    monkeypatch.setattr(common_words, "hadoop_path", hadoop_path)
    assert common_words.find_files(None, source) == {}


def test_each_upload_has_a_hidden_name_of_its_own(sc, uri, tmp_path, monkeypatch):
    asked, hadoop_path = [], common_words.hadoop_path
    monkeypatch.setattr(
        common_words, "hadoop_path", lambda sc, path: asked.append(path) or hadoop_path(sc, path)
    )
    common_words.write_files(sc, {uri(tmp_path / name): [name] for name in "abc"})
    assert len({path for path in asked if "/.draft-" in path}) == 3
    assert [text_of(tmp_path / name) for name in "abc"] == list("abc")


def test_a_notebooks_output_has_no_buffer(call, command, save):
    with redirect_stdout(io.StringIO()) as cell:
        call(*command(save("a.txt", "café")))
    assert cell.getvalue().startswith("1\tcafé\nWrote ")


def test_a_folder_with_a_hidden_name_is_read_when_named(counts, save, place):
    assert counts(place(save("_in/a.txt", "word").parent)) == {"word": "1"}


@pytest.mark.parametrize(
    "script, before, after",
    [
        (ngram_tasks, ["wordcount"], []),
        (ngram_tasks, ["count"], [2]),
        (tweet_analysis, [], []),
        (wine_analysis, [], []),
    ],
)
@pytest.mark.parametrize("name", ["plays.tar.gz", "stream_grab.tar"])
def test_a_tar_file_is_to_be_unpacked(refusal, tmp_path, script, before, after, name):
    line = refusal(script, *before, CASES / name, tmp_path / "out", *after)
    assert f"{name} is not UTF-8 text; unpack it" in line


@pytest.mark.parametrize("name", ["pipe", "folder/"])
def test_an_output_that_is_no_regular_file(refusal, save, tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    cities = save("cities", '{"city": "A"}')
    assert "not a regular file" in refusal(task1, cities, cities, f"{tmp_path}/{name}")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cities", "pipe"]


def test_no_file_is_replaced_until_every_draft_is_whole(sc, save, place, tmp_path):
    def fills_the_disk():
        yield "half"
        raise OSError("No space left on device")

    files = [save(f"out/{name}", "old") for name in "abc"]
    texts = [["new"], fills_the_disk(), ["new"]]
    with pytest.raises(OSError, match="No space"):
        tweet_analysis.write_files(sc, dict(zip(map(place, files), texts, strict=True)))
    assert [text_of(path) for path in files] == ["old"] * 3
    assert place is not str or sorted((tmp_path / "out").iterdir()) == files


def test_a_large_result_is_sorted_by_spark_and_fetched_in_pieces(sc):
    rows = [(key, "x") for key in Random(1).sample(range(1000), 230)]
    ordered = ngram_tasks.collect_sorted(sc.parallelize(rows, 3), at_once=50)
    assert not isinstance(ordered, list) and list(ordered) == sorted(rows)


def test_a_folder_at_a_uri_is_no_output_file(refusal, save, uri, tmp_path):
    cities = save("in/cities", '{"city": "A"}')
    kept = save("out/kept", "")
    assert "not a regular file" in refusal(task1, cities, cities, uri(kept.parent))


def test_a_cut_archive_takes_one_line(refused, save):
    line = refused(save("cut.gz", gzip.compress(b"one two " * 99)[:-12]))
    assert "a compressed file is damaged" in line and "cut.gz" in line


def test_a_cut_or_misnamed_bz2_is_refused_by_name(refused, save, place):
    whole = bz2.compress(b"one two")
    plain, inside_a_marker = (CASES / "plain.txt.bz2").read_bytes(), whole + whole[:7]
    for content in plain, inside_a_marker, whole[:-1], whole[5:], b"":
        assert "a.bz2 is cut off, or was not" in refused(place(save("in/a.bz2", content).parent))


def test_a_damaged_bz2_takes_one_line(refused, save):
    whole = bz2.compress(" ".join(map(str, range(9000))).encode())
    for start in 20, 60, 3000:
        damaged = save("a.bz2", whole[:start] + b"\xff" * 9 + whole[start + 9 :])
        assert "a compressed file is damaged" in refused(damaged)


def test_a_zst_file_takes_one_line(refused, save):
    assert "is not .gz or .bz2; unpack it" in refused(save("a.zst", b"\x28\xb5\x2f\xfd"))


def test_a_uri_without_its_connector_takes_one_line(refused):
    assert "Spark has no connector" in refused("s3a://bucket/a.txt")


@pytest.mark.parametrize("mode", [0o600, 0o444])
def test_a_replaced_result_keeps_its_permissions(call, save, place, tmp_path, mode):
    (result := save("out/part-r-00000", "old")).chmod(mode)
    os.utime(result, (0, 0))
    call(ngram_tasks, "wordcount", save("a.txt", "new"), place(result.parent))
    assert text_of(result) == "new\t1\n" and result.stat().st_mtime > 0
    assert stat.S_IMODE(result.stat().st_mode) == mode


def test_a_run_shows_the_head_of_its_answer(call, command, save, tmp_path, capfd):
    call(*command(save("a.txt", " ".join(["a" * 200, *"bcdefghijkl"]))))
    first, *head, more, last = capfd.readouterr().out.splitlines()
    assert first == f"1\t{'a' * 98} ..." and head == [f"1\t{letter}" for letter in "bcdefghij"]
    assert (more, last) == ("... (lines that follow: 2)", f"Wrote {tmp_path}/out/part-r-00000")


def test_many_small_files_take_few_tasks_and_stay_apart(sc, call, save, uri, tmp_path):
    for i in range(120):
        save(f"text/{i}", "\ufeffa b\r\nc")
        save(f"tweets/{i}.bz2", bz2.compress(f"[\n{json_lines(tweet(i, 'tea'))}]".encode()))
        save(f"wine/{i}.csv", (CASES / "one_purchase.csv").read_bytes())
    text, out = uri(tmp_path / "text"), tmp_path / "out"
    sc.setJobGroup(str(tmp_path), "")
    call(ngram_tasks, "count", text, out, 2)
    assert lines_of(out / "part-r-00000") == ["a b 120", "b c 120"]
    call(common_words, text, text, save("stop", "b"), out)
    assert lines_of(out / "part-r-00000") == ["120\ta", "120\tc"]
    call(tweet_analysis, tmp_path / "tweets", out)
    assert lines_of(out / "hashtags.tsv") == ["tea\t120"]
    call(wine_analysis, tmp_path / "wine", out)
    assert lines_of(out / "bottles_sold.csv") == ["1\t240"]
    tracker = sc.statusTracker()
    jobs = map(tracker.getJobInfo, tracker.getJobIdsForGroup(str(tmp_path)))
    assert max(tracker.getStageInfo(stage).numTasks for job in jobs for stage in job.stageIds) < 10


@pytest.mark.parametrize("size, splits", [(10**6, 2), (10**8, 4), (10**9, 32)])
def test_each_task_gets_the_same_number_of_splits(sc, save, size, splits):
    os.truncate(path := save("sparse", ""), size)
    assert common_words.read_lines(sc, {str(path): size}).getNumPartitions() == splits


@pytest.mark.parametrize(
    "files, cores, tasks",
    [
        ({"a": 0}, 2, 2),
        ({"a": 10**6}, 16, 16),
        ({"a": 10**9}, 2, 8),
        ({"a": 10**9}, 3, 9),
        ({f"{i}.gz": 10**7 for i in range(25)}, 2, 8),
    ],
)
def test_tasks_follow_the_inputs_size_with_the_cores_as_a_floor(files, cores, tasks):
    assert common_words.task_count(SimpleNamespace(defaultParallelism=cores), files) == tasks
