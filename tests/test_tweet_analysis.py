import csv
import gzip
import json
import shlex
import shutil
import subprocess
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import task3
import tweet_analysis
from tests.support import CASES, DATA, json_lines, lines_of, tweet
from tools.grading.assignments.tweets import oracle

DAYS = [
    "Tue Dec 30 12:00:00 +0000 2014",
    "Wed Dec 31 23:59:59 +0000 2014",
    "Thu Jan 01 00:00:00 +0000 2015",
    "Sat Jan 03 00:00:00 +0000 2015",
]


def read(text):
    """The tweets of a text, by the hour, without the jobs that follow."""
    found = tweet_analysis.read_json(text, partial(tweet_analysis.parse_tweet, 3600, {}))
    return list(found)


def outputs(folder):
    return {path.name: lines_of(path) for path in folder.iterdir()}


@pytest.fixture
def result(call, save, tmp_path):
    def run(content, *options, **settings):
        source = save("in", json_lines(*content) if isinstance(content, list) else content)
        call(tweet_analysis, source, tmp_path / "out", *options, **settings)
        return outputs(tmp_path / "out")

    return run


def test_a_small_archive_worked_by_hand(result, capfd):
    renamed = tweet(10, "b", "B") | {"user": {"id": 1, "screen_name": "later"}}
    files = result(
        [tweet(9, "A"), renamed, tweet(9, "A", "c"), tweet(9), tweet(11, user=2)], "--top", 2
    )
    assert files == {
        "tweet_hashtags.tsv": ["9\ta\tc", "10\tb\tb"],
        "hashtags.tsv": ["b\t2", "a\t1", "c\t1"],
        "top_hashtags.tsv": ["b\t2", "a\t1"],
        "top_users.tsv": ["1\tlater\t2", "2\tu2\t1"],
        "top_by_window.tsv": ["2014-11-20\tb\t2", "2014-11-20\ta\t1"],
        "trending.tsv": [],
    }
    assert "try --window hour" in capfd.readouterr().err


def test_a_trend_is_a_rise_in_authors_also_across_new_year(result):
    uses = [
        (0, "first", range(9)),
        (1, "rise", range(2)),
        (2, "rise", range(7)),
        (1, "flat", range(6)),
        (2, "flat", range(6)),
        (2, "few", range(4)),
        (2, "spam", [1] * 9),
        (3, "gap", range(9)),
    ]
    tweets = [
        tweet(0, tag, user=user, when=DAYS[day]) for day, tag, users in uses for user in users
    ]
    tweets += [tweet(0, user=u, when=DAYS[2], retweeted_status=tweet(0, "few")) for u in range(9)]
    assert result([t | {"id": i + 1} for i, t in enumerate(tweets)])["trending.tsv"] == [
        "2014-12-31\tflat\t6\t0\t25.00",
        "2015-01-01\trise\t7\t2\t12.50",
    ]


@pytest.mark.parametrize(
    "when",
    [
        "Thu Nov 20 04:15:00 -0500 2014",
        "2014-11-20T09:59:59.999Z",
        "2014-11-20T14:45:00+05:30",
        "2014-11-20 09:15:00",
        "Thu, 20 Nov 2014 9:05:00 +0000",
    ],
)
def test_windows_are_in_utc(when):
    assert read(json.dumps(tweet(1, when=when)))[0].window == 1416474000 // 3600


def test_windows_of_an_hour(result):
    files = result([tweet(1, "a")], "--window", "hour")
    assert files["top_by_window.tsv"] == ["2014-11-20T09\ta\t1"]


def test_cut_lines_and_odd_fields_of_a_real_capture(result, capfd):
    big = 2**53 + 1
    lines = json_lines(
        {"delete": {}},
        {"limit": {}},
        tweet(float(big), "a", id_str=str(big)),
        tweet(big - 1, "a"),
        {"id": 3, "text": "\ud83d #a"},
        {"data": {"id": "4", "text": "", "author_id": "8"}},
        tweet(5) | {"user": {"id": 9, "screen_name": "=cmd"}},
        tweet(1.5e18, "lost"),
    )
    files = result(lines.replace("\n", "\r\r\n").encode() + b'{"id": 6, "text": "\xe6\x97')
    assert files["tweet_hashtags.tsv"] == ["3\ta", f"{big - 1}\ta", f"{big}\ta"]
    assert files["top_users.tsv"] == ["1\tu1\t2", "8\t\t1", "9\t\t1"]
    assert files["top_by_window.tsv"] == ["2014-11-20\ta\t2"]
    said = capfd.readouterr().err
    assert "tweets: 5; unreadable lines skipped: 2" in said and "created_at: 2" in said


def test_bad_bytes_outside_tags_change_nothing(result):
    assert result(b'{"id": 1, "text": "caf\xe9 #a"}')["hashtags.tsv"] == ["a\t1"]


@pytest.mark.parametrize(
    "content, cause",
    [
        ("", "no tweet"),
        ('{"city": "A"}', "no tweet"),
        (f"[\n{json.dumps(tweet(1))},\n", "cut off"),
        ('window.YTD.like.part0 = [\n{"like": {}}]', "is not a tweet"),
        ((CASES / "users_page.jsonl").read_text(), "is not a tweet"),
        ('{"id": 7, "id_str": "7", "name": "Seven", "entities": {}}', "is not a tweet"),
        ('{"data": [{"id": "7", "name": "A list", "owner_id": "8"}]}', "is not a tweet"),
        ('{"data": [{"start": "2020-01-22", "tweet_count": 3}]}', "is not a tweet"),
        ((CASES / "gnip.jsonl").read_text(), """'{"id": "tag:search.twitter.com,2005:101","""),
        ((CASES / "twint.jsonl").read_text(), "it reads JSON from X's API"),
        ((CASES / "mastodon_outbox.json").read_text(), "Mastodon's API"),
        (json.dumps(tweet(1)) + '{"id": 2, "te' + json.dumps(tweet(3)) * 2, "many objects"),
        (b'{"id": 1, "text": "", "entities": {"hashtags": [{"tag": "caf\xe9"}]}}', "not UTF-8"),
        (b'{"id": 1, "text": "#caf\xe9"}', "not UTF-8"),
        (json_lines(tweet(1)).encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_inputs(refusal, save, tmp_path, content, cause):
    line = refusal(tweet_analysis, save("bad", content), tmp_path / "out")
    assert "/bad " in line and cause in line and not (tmp_path / "out").exists()


@settings(max_examples=3)
@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from("aAb"), max_size=3),
            st.integers(1, 9),
            st.sampled_from(DAYS[1:3]),
        ),
        min_size=30,
        max_size=60,
    ),
    st.integers(1, 5),
)
def test_any_partitions_agree_with_the_oracle(result, tmp_path, facts, parts):
    tweets = [
        tweet(i + 1, *tags, user=user, when=when) for i, (tags, user, when) in enumerate(facts)
    ]
    assert result(tweets + tweets[:5], parts=parts) == oracle(tmp_path / "in", 10)


def test_the_samples_planted_trend_is_found(call, tmp_path):
    call(tweet_analysis, DATA / "tweets.jsonl", tmp_path / "out")
    files = outputs(tmp_path / "out")
    assert files == oracle(DATA / "tweets.jsonl", 10)
    best = max(files["trending.tsv"], key=lambda line: float(line.split("\t")[-1]))
    assert best.startswith("2024-04-08\tsolareclipse\t")


@pytest.mark.parametrize(
    "name, users",
    [
        ("x_archive.js", []),
        ("x_archive_jq.jsonl", []),
        *(
            (name, ["7\tuser7\t1", "8\tuser8\t1"])
            for name in ("snscrape.jsonl", "statuses.jsonl", "epoch_ms.jsonl")
        ),
    ],
)
def test_each_supported_format(result, name, users):
    files = result((CASES / name).read_bytes())
    assert files["top_by_window.tsv"] == ["2020-01-22\ttea\t2", "2020-01-22\train\t1"]
    assert files["hashtags.tsv"] == ["tea\t2", "rain\t1"] and files["top_users.tsv"] == users


TWO = [tweet(1, "a"), tweet(2, "a")]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(TWO),
        "\ufeff\r\n" + json.dumps(TWO, indent=1).replace("\n", "\r\n"),
        "window.YTD.tweet.part0 = " + json.dumps(TWO, indent=2).replace("[\n  {", "[ {", 1),
        json.dumps({"statuses": TWO}, indent=2),
    ],
)
def test_an_array_is_one_text(content):
    [text] = tweet_analysis.json_texts(content.removeprefix("\ufeff").splitlines(), "in")
    assert [one.id for one in read(text)] == [1, 2]


def test_ids_that_end_in_the_same_bits_are_shared_among_the_tasks(sc):
    copies = read(json.dumps([tweet(number << 22, "tea") for number in range(400)]))
    kept = tweet_analysis.deduplicate(sc.parallelize(copies), 4)
    sizes = kept.glom().map(len).collect()
    assert sum(sizes) == 400 and min(sizes) > 75


def test_an_array_is_not_split_among_partitions(result):
    array = json.dumps([tweet(number, "a") for number in range(8000)], indent=2)
    assert len(array) > 1.5 * tweet_analysis.MIB
    assert result("\ufeff\n" + array, parts=4)["hashtags.tsv"] == ["a\t8000"]


def test_old_snscrape_lines_name_users_by_handle_and_retweets_hold_their_original(result):
    line = {"id": 1, "date": "2020-01-22T10:00:00+00:00", "content": "#a", "username": "ann"}
    retweet = line | {"id": 2, "content": "RT #b…", "retweetedTweet": line | {"content": "#bb"}}
    files = result([line, retweet])
    assert files["hashtags.tsv"] == ["a\t1", "bb\t1"] and files["top_users.tsv"] == ["\tann\t2"]


def test_xs_newer_field_names(result):
    files = result((CASES / "post_names.jsonl").read_bytes())
    assert files["tweet_hashtags.tsv"] == ["2\ttea\train"]
    assert files["top_users.tsv"] == ["7\tuser7\t1"]
    [post] = read((CASES / "post_names.jsonl").read_text())
    assert post.is_retweet


@pytest.mark.parametrize(
    "history",
    [
        {"edit_history_tweet_ids": ["5", "6"]},
        {"edit_history_post_ids": ["5", "6"]},
        {"edit_history": {"edit_tweet_ids": ["5", "6"]}},
        {"edit_info": {"edit": {"editControlInitial": {"editTweetIds": ["5", "6"]}}}},
    ],
)
def test_where_a_posts_versions_are_listed(history):
    assert [read(json.dumps(tweet(n) | history))[0].replaces for n in (5, 6)] == [(), (5,)]


def test_an_edited_post_counts_once_in_its_last_version(result):
    history = {"edit_history_tweet_ids": ["5", "6"]}
    versions = [tweet(5, "tae", "x") | history, tweet(6, "tea") | history, tweet(6, "tea")]
    assert result(versions)["tweet_hashtags.tsv"] == ["6\ttea"]
    assert result(versions[:1])["tweet_hashtags.tsv"] == ["5\ttae\tx"]


def test_a_mastodon_edit_keeps_its_id_and_may_drop_a_tag(result):
    first = json.loads((CASES / "mastodon.jsonl").read_text())
    typo = first | {"tags": [{"name": "tae"}, {"name": "x"}], "edited_at": None}
    edit = first | {"edited_at": "2023-01-01T00:05:00.000Z"}
    assert result([typo, edit, typo])["hashtags.tsv"] == ["tea\t1"]


@pytest.mark.parametrize(
    "name, tags, skipped",
    [
        ("edited.jsonl", ["tea\t1"], 0),
        ("page_one_bad.jsonl", ["rain\t1", "tea\t1"], 1),
        ("turkish.jsonl", ["izmir\t3"], 0),
        ("text_tags.jsonl", ["col·legi\t1", "tea\t1", "کتاب\u200cخانه\t1", "紅茶\t1"], 0),
    ],
)
def test_edits_bad_pages_and_tags_in_other_scripts(result, capfd, name, tags, skipped):
    assert result((CASES / name).read_bytes())["hashtags.tsv"] == tags
    assert f"skipped: {skipped}" in capfd.readouterr().err


def test_composed_and_decomposed_accents_are_one_tag(result):
    assert result([tweet(1, "caf\xe9", "CAFE\u0301")])["hashtags.tsv"] == ["caf\xe9\t2"]


@pytest.mark.parametrize("when", [1579687200, "1579687200000", 1579687200000000, 1579687200.5])
def test_epoch_times(when):
    assert read(json.dumps(tweet(1, when=when)))[0].window == 1579687200 // 3600


def test_no_advice_where_it_would_not_help(result, capfd):
    result([tweet(1, "a", when=None)])
    assert "--window" not in capfd.readouterr().err


@pytest.mark.parametrize("when", ["20200122100000", 202001221000, 10**19 - 1])
def test_a_number_that_is_no_epoch_time_gives_no_window(when):
    [one] = read(json.dumps(tweet(1, when=when, user=0)))
    assert (one.window, one.user) == (tweet_analysis.UNKNOWN, 0)


@pytest.mark.parametrize(
    "name, tags, users",
    [
        ("archive", ["tea\t1"], []),
        ("long_post", ["rain\t1", "tea\t1"], []),
        ("long_post/data/tweets.js", ["rain\t1", "tea\t1"], []),
        ("grailbird", ["tea\t2", "rain\t1"], ["7\tuser7\t2"]),
        ("snscrape_edits.jsonl", ["tea\t1"], ["7\tuser7\t1"]),
        ("mastodon.jsonl", ["tea\t1"], ["7\tuser7\t1"]),
        ("mastodon_no_account.json", ["tea\t2", "kites\t1"], []),
        ("community", ["tea\t2", "kites\t1"], []),
        ("flat_2019", ["kites\t1", "tea\t1"], []),
        ("twitterscraper_pic.json", ["tea\t1"], []),
        ("pretty_touching.json", ["tea\t3"], ["7\tann\t3"]),
    ],
)
def test_archives_and_other_sources(call, tmp_path, name, tags, users):
    call(tweet_analysis, CASES / name, tmp_path / "out")
    files = outputs(tmp_path / "out")
    assert (files["hashtags.tsv"], files["top_users.tsv"]) == (tags, users)


def test_whole_archives_of_both_ages_beside_other_tweets(call, save, place, tmp_path, capfd):
    shutil.copytree(CASES / "long_post", tmp_path / "in/new")
    save("in/new/data/tweets-part1.js", "window.YTD.tweets.part1 = " + json.dumps([tweet(3, "b")]))
    save("in/new/data/twitter-circle-tweet.js", "a.part0 = " + json.dumps([tweet(6, "e")]))
    save("in/new/data/deleted-tweets.js", "a.part0 = " + json.dumps([tweet(7, "gone")]))
    save("in/new/data/tweets_media/3-a.jpg", b"\xff\xd8\0\0")
    save("in/new/data/like.js", 'window.YTD.like.part0 = [{"like": {}}]')
    save("in/new/Your archive.html", "<html>")
    save("in/old/data/js/tweets/2012_01.js", f"Grailbird.data.t = \n {json.dumps([tweet(4, 'c')])}")
    save("in/old/data/js/tweet_index.js", "var tweet_index = []")
    save("in/old/tweets.csv", "tweet_id,text")
    save("in/more.txt", json_lines(tweet(5, "d")))
    call(tweet_analysis, place(tmp_path / "in"), tmp_path / "out")
    tags = ["2\ttea\train", "3\tb", "4\tc", "5\td", "6\te"]
    assert lines_of(tmp_path / "out/tweet_hashtags.tsv") == tags
    assert "skipped: 0" in capfd.readouterr().err


def test_the_posts_of_a_thread_get_their_own_notes():
    texts = ["Tea & cake, all day long: one", "Tea & cake, all day long: two"]
    notes = [{"text": text} for text in texts]
    for text, note in zip(texts, notes, strict=True):
        post = {"full_text": "@ann @bob " + text.replace("&", "&amp;")}
        assert tweet_analysis.match_note(post, notes) is note
    for short in {"full_text": "Tea"}, {"full_text": "Tea & cake, all day long: the end"}:
        assert tweet_analysis.match_note(short, notes) is short


def converted(name):
    """The tweets of a file, after the conversion that our messages advise."""
    command = tweet_analysis.TO_JSON_LINES.replace("FILE", name)
    lines = subprocess.check_output(command, shell=True, cwd=CASES, text=True).splitlines()
    return [one for line in lines for one in read(line)]


@pytest.mark.parametrize(
    "name, count",
    [
        ("x_archive.js", 2),
        ("grailbird/2012_01.js", 2),
        ("pretty_touching.json", 3),
        ("glued.json", 2),
        ("page_rows.json", 100),
    ],
)
def test_the_advice_for_a_large_array_works_on_an_archive(name, count):
    assert [type(one) for one in converted(name)] == [tweet_analysis.Tweet] * count


@pytest.mark.parametrize("between", ["", "\n"])
def test_the_advice_works_on_arrays_that_were_appended(save, between):
    pages = between.join(json.dumps([tweet(n, text='] [{"a": 1}{"b')]) for n in (1, 2))
    assert [one.id for one in converted(shlex.quote(str(save("in", pages))))] == [1, 2]


def test_the_advice_keeps_every_digit_of_an_id_and_the_manual_has_it():
    first, second = converted("long_ids.json")
    assert (first.id, second.id) == (1212683123456789001, 1212683123456789002)
    assert first.user == 1112683123456789077
    manual = (DATA.parent / "docs/tweets.md").read_text()
    assert tweet_analysis.TO_JSON_LINES.partition("| ")[2] in manual


def test_a_handle_that_starts_with_an_underscore_is_not_dropped_in_silence(refusal, tmp_path):
    assert "underscore/_bob_.jsonl" in refusal(tweet_analysis, CASES / "underscore", tmp_path / "o")


def test_a_response_with_a_tweet_on_each_row(result):
    assert result((CASES / "page_rows.json").read_bytes())["hashtags.tsv"] == ["tea\t100"]


@pytest.mark.parametrize("first", ['{"meta": {}, "data": [', '{"tweets": [', ""])
@pytest.mark.parametrize("comma", [",\n", "\n,"])
def test_rows_under_any_other_first_line_are_refused(refusal, save, tmp_path, first, comma):
    rows = save("in", f"{first}\n{comma.join(map(json.dumps, TWO))}\n]}}")
    assert "rows of an array" in refusal(tweet_analysis, rows, tmp_path / "out")


def test_a_retweet_that_only_its_text_marks_makes_no_trend(result):
    files = result((CASES / "plain_retweets.jsonl").read_bytes())
    assert files["trending.tsv"] == [] and files["hashtags.tsv"] == ["owl\t7"]


def test_a_tag_that_a_retweet_cuts_is_no_tag(result):
    page = (CASES / "cut_tag.jsonl").read_text()
    assert result(page)["hashtags.tsv"] == ["harbourlights\t1"]
    assert task3.parse_lines([page]).tweets == [["harbourlights"], []]
    retweet = json.loads(page)["data"][1]
    assert (
        read(json.dumps(retweet | {"entities": {"hashtags": [{"tag": "harbour"}]}}))[0].tags == ()
    )


@pytest.mark.parametrize(
    "text", ["so " * 60 + "#tea…", "RT @ann: #tea…", "RT @ann: #tea… " + "so " * 50 + "go…"]
)
def test_a_tag_that_its_author_ends_with_an_ellipsis_counts(text):
    assert read(json.dumps({"id": 1, "text": text}))[0].tags == ("tea",)


def test_tags_listed_counts_only_each_tweets_own_list(result):
    tweets = [
        tweet(1, "Own", retweeted_status=tweet(9, "own", "original")),
        tweet(2, "own", extended_tweet=tweet(2, "own", "long")),
        {"id": 3, "text": "#text"},
    ]
    assert result(tweets, "--tags", "listed")["hashtags.tsv"] == ["own\t2"]
    assert result(tweets)["hashtags.tsv"] == ["own\t2", "long\t1", "original\t1", "text\t1"]


def test_a_folder_that_is_no_archive_loses_no_file(call, save, tmp_path):
    for number, name in enumerate(["tweets.js", "tweets (1).js", "stream.txt"]):
        save(f"data/{name}", json_lines(tweet(number, "a")))
    call(tweet_analysis, tmp_path / "data", tmp_path / "out")
    assert lines_of(tmp_path / "out/hashtags.tsv") == ["a\t3"]


def test_a_broken_array_on_one_line_is_not_one_skipped_line(refusal, save, tmp_path):
    source = save("in", json_lines(tweet(3)) + json.dumps(TWO)[:-1] + ",]")
    assert "an array that is not JSON" in refusal(tweet_analysis, source, tmp_path / "out")


def test_a_line_that_a_crash_filled_with_nuls_is_skipped(result):
    assert result(json_lines(TWO[0]) + '{"id": 3\0\0\n' + json_lines(TWO[1]))["hashtags.tsv"] == [
        "a\t2"
    ]


def test_objects_back_to_back_on_one_line_count_up_to_a_cut():
    *tweets, cut = read((CASES / "glued.json").read_text() + '{"id": 9, "te')
    assert [type(one) for one in tweets] == [tweet_analysis.Tweet] * 2
    assert isinstance(cut, tweet_analysis.NotJson)


def test_mastodons_html_has_the_tags_where_the_list_is_missing():
    status = json.loads((CASES / "mastodon_no_account.json").read_text())[0]
    del status["tags"]
    assert read(json.dumps(status))[0].tags == ("tea",)


def test_a_time_is_read_exactly_or_not_at_all(result, capfd):
    files = result((CASES / "zones.jsonl").read_bytes(), "--window", "hour")
    assert files["top_by_window.tsv"] == ["2024-04-06T20\tgmt\t1", "2024-04-07T03\toffset\t1"]
    assert "created_at: 2" in capfd.readouterr().err


@pytest.mark.parametrize(
    "when", ["2024-04-06 10:30:00 PM", "Sat Apr 06 22:30:00 CST 2024", "2024-02-30T10:00:00Z"]
)
def test_times_that_cannot_be_read_exactly(when):
    assert tweet_analysis.parse_time(when) is None


def test_a_tag_that_starts_with_a_quote_swallows_no_row(result):
    files = result((CASES / "quote_tag.jsonl").read_bytes())
    assert files["tweet_hashtags.tsv"] == ["1\t'\"hello\ta", "2\tb", '3\tc\tsay"']
    for lines in files.values():
        assert list(csv.reader(lines, delimiter="\t")) == [line.split("\t") for line in lines]


@pytest.mark.parametrize(
    "name, indent, limit", [("in.json", 1, "128 MiB"), ("in.json.gz", None, "64 MiB")]
)
def test_an_array_past_the_limit_gets_the_limit_and_the_command(
    refusal, save, tmp_path, name, indent, limit
):
    array = json.dumps([tweet(1, text="x" * 2**20)] * 150, indent=indent).encode()
    source = save(name, gzip.compress(array, 0) if name.endswith(".gz") else array)
    line = refusal(tweet_analysis, source, tmp_path / "out")
    source.unlink()
    assert limit in line and tweet_analysis.TO_JSON_LINES in line
