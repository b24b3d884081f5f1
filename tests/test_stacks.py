"""Awkward and real inputs on whichever Spark SPARK_SUBMIT names, many jobs to one start."""

import bz2
import gzip
import json
import os
from pathlib import Path

import pytest

from tests.support import CASES, DATA, PATIENCE, json_lines, lines_of, lone_copy, run_many, text_of
from tools.grading.assignments.ngrams import oracle as ngrams_oracle
from tools.grading.assignments.tweets import oracle as tweets_oracle
from tools.grading.assignments.wine import oracle
from tools.grading.tables import tables

pytestmark = pytest.mark.stack


def test_uris_and_errors_in_an_ascii_locale(save, tmp_path):
    save("in/a.txt", "\ufeffcafé\r\n")
    save("job/part-00000", "word \ufffd")
    save("in/b/c.gz", gzip.compress("café".encode()))
    save("a,[1].txt", "\ufeffcafé\r")
    save("bad/e.txt", b"caf\xe9")
    save("parts/whole.bz2", bz2.compress(b"a ") + bz2.compress(b"a"))
    save("cut.bz2", bz2.compress(" ".join(map(str, range(9000))).encode())[:-99])
    save("wine.csv", b"\xef\xbb\xbf" + (DATA / "wine.csv").read_bytes())
    codes, output = run_many(
        tmp_path,
        [
            ["ngram_tasks.py", "wordcount", "in", "local"],
            ["ngram_tasks.py", "wordcount", "viewfs://t/d/a,[1].txt", "viewfs://t/d/uri"],
            ["wine_analysis.py", "viewfs://t/d/wine.csv", "wine"],
            ["ngram_tasks.py", "wordcount", "viewfs://t/d/parts", "parts-out"],
            ["ngram_tasks.py", "wordcount", "job/part-?????", "glob"],
            ["tweet_analysis.py", CASES / "long_post", "long"],
            ["task1.py", DATA / "yelp/first.json", DATA / "tweets.jsonl", "bloom"],
            ["ngram_tasks.py", "wordcount", "bad", "local"],
            ["ngram_tasks.py", "wordcount", "viewfs://t/d/cut.bz2", "local"],
        ],
        ["--conf", f"spark.hadoop.fs.viewfs.mounttable.t.link./d={tmp_path.as_uri()}"],
        {"LC_ALL": "C"},
    )
    assert codes == [0, 0, 0, 0, 0, 0, 1, 1, 1] and "Traceback" not in output, output
    assert lines_of(tmp_path / "local/part-r-00000") == ["café\t2"]
    assert lines_of(tmp_path / "glob/part-r-00000") == ["word\t1", "\ufffd\t1"]
    assert lines_of(tmp_path / "long/hashtags.tsv") == ["rain\t1", "tea\t1"]
    assert lines_of(tmp_path / "uri/part-r-00000") == ["café\t1"]
    assert sorted(path.name for path in tmp_path.glob("uri/[!.]*")) == ["_SUCCESS", "part-r-00000"]
    assert lines_of(tmp_path / "parts-out/part-r-00000") == ["a\t2"]
    assert 'tweets.jsonl has a "city"' in output
    tables(tmp_path / "wine", oracle(DATA / "wine.csv"), exact=True)
    assert "bad/e.txt is not UTF-8" in output


def test_an_accented_name_in_an_ascii_locale_is_not_left_out_in_silence(save, tmp_path):
    save("in/Montréal.txt", "one")
    save("in/Tempe.txt", "two")
    job = lone_copy(
        tmp_path,
        "ngram_tasks.py",
        "lengths",
        tmp_path / "in",
        tmp_path / "out",
        env={"LC_ALL": "C"},
    )
    with job:
        assert job.wait(PATIENCE) == 1 and "Montr" in job.output()
    assert not (tmp_path / "out").exists()


def test_ngrams_at_the_limits_of_32_and_64_bit_codes(tmp_path):
    text, sizes = DATA / "text/harbour.txt", [1, 5, 6, 10, 11]
    commands = [["ngram_tasks.py", "count", text, n, n] for n in sizes]
    codes, output = run_many(tmp_path, [*commands, ["ngram_tasks.py", "lengths", text, "lengths"]])
    assert codes == [0] * 6, output
    assert lines_of(tmp_path / "lengths/part-r-00000") == ngrams_oracle("lengths", [text])
    for n in sizes:
        assert lines_of(tmp_path / f"{n}/part-r-00000") == ngrams_oracle("count", [text], n)


@pytest.mark.skipif(not os.environ.get("REAL_DATA"), reason="REAL_DATA names no folder of answers")
def test_the_courses_real_data(save, tmp_path):
    real = Path(os.environ["REAL_DATA"])
    cities = json.loads((real / "yelp/cities.json").read_text())
    save("first", json_lines(*({"city": city} for city in cities["seen"])))
    save("second", json_lines(*({"city": city} for city in cities["seen"] + cities["unseen"])))
    texts = [
        real / f"common_words/{name}.txt" for name in ("task1-input1", "task1-input2", "stopwords")
    ]
    commands = [
        ["task1.py", "first", "second", "bloom"],
        ["common_words.py", *texts, "common"],
        ["wine_analysis.py", real / "wine/purchases.csv", "wine"],
    ]
    answers = {f"wine/{path.name}": path for path in (real / "wine/expected").iterdir()}
    for path in (real / "ngrams/expected").iterdir():
        job, *numbers = path.stem.split("_")
        commands.append(["ngram_tasks.py", job, real / "ngrams/kjv.txt", path.stem, *numbers])
        answers[f"{path.stem}/part-r-00000"] = path
    for path in (real / "tweets").glob("*.jsonl"):
        commands.append(["tweet_analysis.py", path, path.stem])
        answers[f"{path.stem}/hashtags.tsv"] = real / f"tweets/expected/{path.stem}.hashtags.tsv"
    codes, output = run_many(tmp_path, commands)
    assert codes == [0] * 12, output
    assert text_of(tmp_path / "bloom") == " ".join("1" * 860 + "0" * 616)
    common = lines_of(tmp_path / "common/part-r-00000")
    assert sorted(common) == sorted((real / "common_words/answer.txt").read_text().splitlines())
    for path in (real / "tweets").glob("*.jsonl"):
        tables(tmp_path / path.stem, tweets_oracle(path, 10), exact=True)
    for name, answer in answers.items():
        assert (tmp_path / name).read_bytes() == answer.read_bytes(), name
