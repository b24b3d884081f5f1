"""./run_all.sh report, on outputs that it is told nothing about."""

import sys

import pytest

from tests.support import DATA, text_of
from tools.charts import report

OUTPUTS = {
    "Bloom filter": ("mine.txt", "1 0 1"),
    "Flajolet-Martin": ("mine", "Time,Ground Truth,Estimation\n2019-04-04 18:03:20,24,24\n"),
    "Reservoir sample": ("x", "The number of tweets with tags from the beginning: 1\na : 1\n\n"),
    "Common words": ("part-r-00000", "9\tthe\n2\t1999\n"),
    "Word counts": ("part-r-00000", "1999\t2\nthe\t9\n"),
    "Word lengths": ("part-r-00000", "1 5\n300 1\n"),
    "Bigram initials": ("part-r-00000", "A b 3\nc d 1\n"),
    "N-gram initials": ("part-r-00000", "a b c 3\n"),
    "Relative frequencies": ("part-r-00000", "a b 1\nb c 0.5\n"),
    "Top wines": ("1.csv", "7\t12.50\n"),
    "Top wineries": ("malbec_winery_dollars_sold.csv", "Hall\t0\n"),
    "Each wine's best partner": ("9.csv", "1\t2\t3\t1\n4\tNone\t0\n"),
    "Top hashtags": ("top_hashtags.tsv", "tea\t2\n"),
    "Top users": ("top_users.tsv", "7\t\t1\n\tann\t1\n"),
    "Trends": ("trending.tsv", "2015-01-01\trise\t7\t2\t12.50\n"),
}


@pytest.fixture
def page(tmp_path, monkeypatch):
    def draw(*paths):
        out = tmp_path / "page.html"
        monkeypatch.setattr(sys, "argv", ["report", *map(str, paths), "--out", str(out)])
        report.main()
        return text_of(out)

    return draw


@pytest.mark.parametrize("title", OUTPUTS)
def test_each_output_gets_its_chart(page, save, title):
    text = page(save(*OUTPUTS[title]))
    assert f"<h2>{title}</h2>" in text and ("<svg" in text or 'class="bars"' in text)


def test_a_folder_gets_each_chart_once(page, save, tmp_path):
    for name in "hashtags.tsv", "top_hashtags.tsv", "previous/hashtags.tsv":
        save(f"out/tweets/{name}", "tea\t2\n")
    save("out/tweets/trending.tsv", "")
    assert page(tmp_path / "out").count("<h2>") == 1


def test_names_stay_text(page, save):
    text = page(save("<b>/winery_dollars_sold.csv", '<script>"x</script>\t9\n$\\frac{$ 日本\t5\n'))
    assert "<script" not in text and "&lt;script&gt;&quot;x" in text and "$\\frac{$ 日本" in text
    assert "&lt;b&gt;/winery" in text


def test_inputs_are_not_outputs(page, tmp_path):
    with pytest.raises(SystemExit, match="nothing to chart"):
        page(DATA)
    assert not (tmp_path / "page.html").exists()


def test_a_folder_that_links_to_itself(page, save):
    folder = save("out/hashtags.tsv", "tea\t2\n").parent
    for name in "ab":
        (folder / name).symlink_to(folder)
    assert page(folder).count("<h2>") == 1


def test_the_largest_of_a_long_file_are_found_wherever_they_stand(page, save):
    text = "".join(f"w{i}\t{i % 5000 + (i == 14_999)}\n" for i in range(30_000))
    assert 'title="w14999"' in page(save("part-r-00000", text)).partition("</bdi>")[0]
