"""A teaching assistant's week: from a platform's download to its upload."""

import csv
import io
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.simulation import TASKS
from tests.support import DATA, GRADE, LENGTHS, STORED, text_of
from tools.grading.classroom import saved
from tools.grading.running.submission import Upload, Work
from tools.paths import ROOT

pytestmark = pytest.mark.usefixtures("no_spark")
RUBRIC = f"[tasks]\nlengths.inputs.text = '{DATA}/text/orchard.txt'\n"
TWO_TASKS = RUBRIC + f"count.inputs.text = '{DATA}/text/orchard.txt'\n"
USES_HELPER, WRONG = "import helper", "1 / 0"


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.fixture
def command(save, tmp_path):
    def make(*options, rubric=RUBRIC, download="class"):
        places = ["--rubric", save("rubric.toml", rubric), "--out", tmp_path / "out"]
        return [*GRADE, "--class", tmp_path / download, *places, *options]

    return make


@pytest.fixture
def grade(command, save):
    def run(files, *options, code=0, **how):
        for name, content in files.items():
            save(f"class/{name}", content)
        done = subprocess.run(command(*options, **how), cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == code and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def book(tmp_path):
    def read(name="gradebook.csv"):
        return list(csv.reader((tmp_path / "out" / name).read_text("utf-8-sig").splitlines()))

    return read


def totals(rows):
    return {row[0]: (row[-3], row[-2]) for row in rows[1:]}


def test_a_canvas_download_as_it_comes(grade, book, save):
    inner = zipped({"hw\\ngram_tasks.py": LENGTHS, "hw/._ngram_tasks.py": "\0"})
    files = {
        "leeann_11_901_ngram_tasks-1.py": USES_HELPER,
        "leeann_11_902_helper-1.py": LENGTHS,
        "leeann_12_903_ngram_tasks.py": WRONG,
        "müllerzoë_LATE_13_904_hw.zip": zipped({"inner.zip": inner}),
        "ortizcy_14_98_ngram_tasks.py": WRONG,
        "ortizcy_14_99_ngram_tasks-2.py": WRONG,
        "ortizcy_14_100_ngram_tasks-1-2.py": LENGTHS,
        "parkdi_15_link.html": "",
        "royed_16_905_hw.zip": "not a zip",
    }
    save("submissions.zip", zipped(files))
    assert "nothing to upload, for 'royed_16'" in grade({}, download="submissions.zip", code=3)
    latest = "lengths: of 3 uploads, the latest counts: ortizcy_14_100_ngram_tasks-1-2.py"
    assert totals(book()) == {
        "leeann_11": ("5", ""),
        "leeann_12": ("0", ""),
        "müllerzoë_13": ("5", "handed in late"),
        "ortizcy_14": ("5", latest),
        "parkdi_15": ("0", ""),
        "royed_16": ("", "lengths: grader error"),
    }
    header, *rows = book("canvas.csv")
    assert header[:3] == ["Student", "ID", "Section"] and len(header) == 4
    assert [(row[1], row[3]) for row in rows] == list(
        zip(map(str, range(11, 16)), "50550", strict=True)
    )


def test_an_anonymous_canvas_download(grade, book, tmp_path):
    grade(
        {
            "anon_a1B2c_901_ngram_tasks.py": USES_HELPER,
            "anon_a1B2c_902_helper.py": LENGTHS,
            "LATE_anon_12345_903_ngram_tasks.py": LENGTHS,
        }
    )
    assert totals(book()) == {"anon_a1B2c": ("5", ""), "anon_12345": ("5", "handed in late")}
    assert not (tmp_path / "out/canvas.csv").exists()


def test_a_blackboard_download(grade, book, tmp_path):
    first, second = "attempt_2026-03-01-09-00-00", "attempt_2026-03-02-08-00-00"
    grade(
        {
            f"Homework 1_a_lee_{first}.txt": "a receipt",
            f"Homework 1_a_lee_{first}_ngram_tasks.py": USES_HELPER,
            f"Homework 1_a_lee_{first}_helper.py": LENGTHS,
            f"Homework 1_b_lee_{first}_old.zip": zipped({"ngram_tasks.py": WRONG}),
            f"Homework 1_b_lee_{second}_new.zip": zipped({"ngram_tasks.py": LENGTHS}),
            f"Homework 1_cy_{first}.txt": "a receipt",
            f"Homework 1_di_{first}_ngram_tasks.py": WRONG,
            f"Homework 1_di_{second}_hw.zip": zipped({"ngram_tasks.py": LENGTHS}),
        }
    )
    assert totals(book()) == {
        "a_lee": ("5", ""),
        "b_lee": ("5", "lengths: of several versions, unzipped/new/ngram_tasks.py counts"),
        "cy": ("0", ""),
        "di": ("5", "lengths: of several versions, unzipped/hw/ngram_tasks.py counts"),
    }
    assert not (tmp_path / "out/canvas.csv").exists()


WHEN = "2026-03-01-09-00-00"


@pytest.mark.parametrize("word", ["attempt", "poging"])
@pytest.mark.parametrize("users", [["alee"], ["alee", "b_kim"]])
def test_blackboards_titles_may_have_underscores_in_any_language(grade, book, word, users):
    files = {"ngram_tasks.py": USES_HELPER, "helper.py": LENGTHS}
    grade({f"Wk_03_Lengths_{u}_{word}_{WHEN}_{name}": files[name] for u in users for name in files})
    assert totals(book()) == dict.fromkeys(users, ("5", ""))


def test_a_blackboard_user_with_an_underscore_is_known_by_a_receipt_or_an_earlier_run(grade, book):
    receipt = {f"Wk_3_a_lee_attempt_{WHEN}.txt": "Name: Ann Lee (a_lee)\nAssignment: Wk_3\n"}
    grade(receipt | {f"Wk_3_a_lee_attempt_{WHEN}_ngram_tasks.py": LENGTHS})
    grade({f"../late/Wk_3_b_lee_attempt_{WHEN}_ngram_tasks.py": WRONG}, download="late")
    assert totals(book()) == {"a_lee": ("5", ""), "b_lee": ("0", "")}


def test_names_before_a_time_are_not_blackboards_word_for_attempt(grade, book):
    for name in "ann", "bob":
        grade({f"../{name}/cs_hw_{name}_{WHEN}_ngram_tasks.py": LENGTHS}, download=name)
    assert [row[1] for row in book()[1:]] == ["5", "5"]


def test_a_data_file_that_canvas_renamed_gets_its_name_back_unless_that_is_taken(grade, book):
    source = f"assert open('params.json').read() == 'mine'\n{LENGTHS}"
    grade(
        {
            "ann_1_1_ngram_tasks-1.py": source,
            "ann_1_2_params-1.json": "mine",
            "bob_2_3_ngram_tasks.py": source,
            "bob_2_4_params.json": "mine",
            "bob_2_5_params-1.json": "another",
        }
    )
    assert totals(book()) == {
        "ann_1": ("5", ""),
        "bob_2": ("5", "lengths: params-1.json may be a newer params.json"),
    }


def test_numbered_data_files_in_a_folder_stay_as_they_are(grade, book):
    source = f"import glob; assert len(glob.glob('*.csv')) == 3\n{LENGTHS}"
    grade({"Ann/ngram_tasks.py": source, "Ann/a-1.csv": "", "Ann/a-2.csv": "", "Ann/b-1.csv": ""})
    assert totals(book()) == {"Ann": ("5", "")}


def test_an_older_download_undoes_no_resubmission_and_kept_students_keep_their_flags(grade, book):
    grade({"bob_2_99_ngram_tasks.py": WRONG, "di_4_12_main.py": LENGTHS})
    for download in "late", "class", "late":
        grade({"../late/kimbob_LATE_2_100_ngram_tasks-1.py": LENGTHS}, download=download)
        assert totals(book()) == {
            "bob_2": ("5", "handed in late"),
            "di_4": ("0", "lengths: no script has a task's name; see main.py"),
        }


def test_new_work_that_scores_less_is_flagged(grade, book):
    grade({"Ann_1_assignsubmission_file/ngram_tasks.py": LENGTHS})
    grade({"../late/Ann_1_assignsubmission_onlinetext/text.html": ""}, download="late")
    assert totals(book()) == {"Ann_1": ("0", "lengths: the work has changed, and scored 5 before")}


def test_a_released_folder_keeps_its_blackboard_names(grade, book, save):
    save("out/students/03_Lengths_alee/report.txt", "")
    save("out/.run_all", "")
    grade({f"Wk_03_Lengths_alee_attempt_{WHEN}_ngram_tasks.py": LENGTHS})
    assert totals(book()) == {"03_Lengths_alee": ("5", "")}


def test_a_second_download_adds_to_the_gradebook_and_drops_nobody(grade, book, save):
    grade({"ann_LATE_1_1_ngram_tasks.py": LENGTHS, "bob_2_2_ngram_tasks.py": WRONG})
    save("out/adjustments.csv", "student,task,score,comment\nann_1,lengths,4,")
    late = {f"../late/{name}_ngram_tasks.py": LENGTHS for name in ("bob_2_3", "cy_LATE_3_4")}
    assert "keep their earlier work and results: 1" in grade(late, download="late")
    assert totals(book()) == {
        "ann_1": ("4", "handed in late"),
        "bob_2": ("5", ""),
        "cy_3": ("5", "handed in late"),
    }
    assert [row[1::2] for row in book("canvas.csv")[1:]] == [["1", "4"], ["2", "5"], ["3", "5"]]
    assert "not in this download" in grade({}, "--student", "ann_1", download="late", code=1)


def test_student_regrades_one_student_and_no_other(grade, book, tmp_path):
    grade({"Ann/ngram_tasks.py": LENGTHS, "Bob/ngram_tasks.py": WRONG})
    logs = [tmp_path / f"out/students/{name}/logs/lengths.log" for name in ("Ann", "Bob")]
    for log in logs:
        log.unlink()
    grade({"Bob/ngram_tasks.py": LENGTHS}, "--student", "ann")
    assert [log.exists() for log in logs] == [True, False]
    assert totals(book())["Bob"] == ("0", "")
    assert "there is no student 'Zed'" in grade({}, "--student", "Zed", code=1)


@pytest.mark.parametrize("runs_between", [0, 1])
def test_work_that_changes_after_an_appeal_is_flagged(grade, book, save, runs_between):
    grade({"Ann/ngram_tasks.py": WRONG})
    appeal = "student,task,score,comment\nAnn,lengths,2,Appeal"
    save("out/adjustments.csv", appeal)
    for _ in range(runs_between):
        grade({})
        assert totals(book()) == {"Ann": ("2", "")}
    for _ in range(2):
        grade({"Ann/ngram_tasks.py": LENGTHS})
        assert totals(book()) == {
            "Ann": ("2", "lengths: the work has changed since the adjustment")
        }
    save("out/adjustments.csv", appeal + " still stands")
    grade({})
    assert totals(book()) == {"Ann": ("2", "")}


def test_a_run_ends_with_how_many_students_lost_marks_on_each_check(grade):
    off_by_one = LENGTHS.replace("map(len,", "map(lambda word: len(word) + 1,")
    sources = {"Ann": LENGTHS, "Bob": off_by_one, "Cy": off_by_one, "Di": WRONG}
    said = grade({f"{name}/ngram_tasks.py": source for name, source in sources.items()})
    assert said.splitlines()[-2:] == ["lengths  every line  2 of 4", "lengths  runs        1 of 4"]


def test_a_changed_rubric_is_graded_again(grade, book):
    grade({"Ann/ngram_tasks.py": LENGTHS})
    assert "as saved" not in grade({}, rubric=RUBRIC + "lengths.points = 2")
    assert totals(book()) == {"Ann": ("2", "")}


def test_a_changed_grader_gives_another_fingerprint(save, tmp_path, monkeypatch):
    monkeypatch.setattr(saved, "__file__", str(save("grading/classroom/saved.py", "")))
    before = saved.fingerprint_of(TASKS["lengths"], {}, 1)
    save("grading/assignments/ngrams.py", "a mended check")
    assert saved.fingerprint_of(TASKS["lengths"], {}, 1) != before


def test_a_zip_that_unpacks_to_over_1_gib_is_not_opened(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "hw.zip", "w") as archive:
        archive.writestr("ngram_tasks.py", LENGTHS)
        archive.infolist()[0].file_size = 2**30 + 1
    work = Work([Upload(path, Path("hw.zip"))], tmp_path / "work")
    assert work.fault == "hw.zip does not open: it holds over 1 GiB" and not work.scripts


def test_a_class_folder_of_4_0_0_opens_whole_under_a_late_download(grade, book, tmp_path):
    stored = shutil.copytree(STORED / "class_out_4.0.0", tmp_path / "out")
    before = book(), book("canvas.csv")
    grade({"zed_LATE_13_903_ngram_tasks.py": LENGTHS}, rubric="[tasks.lengths]\npoints = 4")
    old = "lengths: from an earlier run, and may be out of date"
    for row, earlier in zip(book()[1:3], before[0][1:], strict=True):
        assert row == [*earlier[:3], "; ".join(filter(None, [old, earlier[3]])), earlier[4]]
    assert book("canvas.csv") == [*before[1], ["zed_13", "13", "", "4"]]
    assert "ZeroDivisionError" in text_of(stored / "feedback/roebob_12.txt")


def test_a_moodle_download(grade, book):
    grade(
        {
            "Ann Lee_11_assignsubmission_file/ngram_tasks.py": LENGTHS,
            "Ann Lee_11_assignsubmission_onlinetext/onlinetext.html": "",
            "Ann Lee_12_assignsubmission_file_/ngram_tasks.py": WRONG,
            "Zoë Müller_13_assignsubmission_file/hw.zip": zipped({"a/ngram_tasks.py": LENGTHS}),
            "Cy_14_assignsubmission_onlinetext_/onlinetext.html": "",
        }
    )
    scores = {"Ann Lee_11": "5", "Ann Lee_12": "0", "Cy_14": "0", "Zoë Müller_13": "5"}
    assert totals(book()) == {name: (score, "") for name, score in scores.items()}


def test_plain_folders_zips_and_loose_files(grade, book):
    files = {
        "=Ann/hw/ann_ngram_tasks-1.py": LENGTHS,
        "Bé.zip": zipped({"ngram_tasks.py": LENGTHS, "__MACOSX/._ngram_tasks.py": ""}),
        "cy_ngram_tasks.py": LENGTHS,
        "=Ann/pyvenv.cfg": "",
        "Di.rar": "",
        "Ed.py": LENGTHS,
        "Flo/old_ngram_tasks.py": WRONG,
        "Flo/src/ngram_tasks.py": LENGTHS,
        "README.txt": "",
    }
    assert "Left out, as it is no student's work: 'README.txt'" in grade(files)
    assert totals(book()) == {
        "'=Ann": ("5", ""),
        "Bé": ("5", ""),
        "Di": ("0", "lengths: see Di.rar"),
        "Ed": ("0", "lengths: no script has a task's name; see Ed.py"),
        "Flo": ("5", "lengths: of several versions, src/ngram_tasks.py counts"),
        "cy_ngram_tasks": ("5", ""),
    }


def test_a_zip_of_a_whole_folder_with_dates_in_its_names(grade, book, save, tmp_path):
    right, wrong = zipped({"hw/ngram_tasks.py": LENGTHS}), zipped({"ngram_tasks.py": WRONG})
    files = {"hw_2026_03_ann": right, "hw_2026_03_bob": wrong, "cy_12_01_2026": right}
    save("all.zip", zipped({f"all/{name}.zip": content for name, content in files.items()}))
    grade({}, download="all.zip")
    assert totals(book()) == {name: ("5" if files[name] == right else "0", "") for name in files}
    assert not (tmp_path / "out/canvas.csv").exists()


def test_no_students_odd_files_stop_the_class(grade, book):
    nests = "import os, sys\nfor name in [sys.argv[3], *'d' * 1100]: os.mkdir(name); os.chdir(name)"
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("ngram_tasks.py", LENGTHS)
    files = {
        "ann_1_1_ngram_tasks.py": LENGTHS,
        "bob_2_2_ngram_tasks.py": nests + "\n1 / 0",
        "cy_3_3_hw.zip": data.getvalue()[:53] + b"\xff" * 9 + data.getvalue()[62:],
        "di_4_4_x_1_assignsubmission_file_ngram_tasks.py": LENGTHS,
    }
    grade(files)
    assert "hw.zip does not open" in book()[3][3]
    scores = [["ann_1", "5"], ["bob_2", "0"], ["cy_3", "0"], ["di_4", "5"]]
    assert [row[:2] for row in book()[1:]] == scores


def test_two_names_are_never_one_student(grade):
    said = grade({"ann_5_1_ngram_tasks.py": LENGTHS, "bob_5_2_ngram_tasks.py": WRONG}, code=1)
    assert "'ann_5_1_ngram_tasks.py' and 'bob_5_2_ngram_tasks.py'" in said


def test_only_grades_again_beside_a_broken_zip_and_keeps_the_earlier_log(grade, tmp_path):
    grade({"Ann/ngram_tasks.py": LENGTHS, "Bob.zip": "not a zip"}, code=3)
    (tmp_path / "out/students/Ann/logs/lengths.log").write_text("earlier")
    assert "as saved" not in grade({}, "--only", "lengths", code=3)
    assert text_of(tmp_path / "out/students/Ann/previous/logs/lengths.log") == "earlier"


def test_a_file_that_has_moved_is_graded_again(grade, book, tmp_path):
    grade({"Ann/ngram_tasks.py": USES_HELPER, "Ann/a/helper.py": LENGTHS})
    earlier = text_of(tmp_path / "out/feedback/Ann.txt")
    (tmp_path / "class/Ann/a/helper.py").rename(tmp_path / "class/Ann/helper.py")
    for _ in range(2):
        grade({})
        assert totals(book()) == {"Ann": ("5", "")}
        assert text_of(tmp_path / "out/previous/feedback/Ann.txt") == earlier
    assert earlier.startswith("lengths: 0/5")


def test_an_adjustment_survives_a_rerun_and_an_only(grade, book, save, tmp_path):
    grade({"ann_7_1_ngram_tasks.py": LENGTHS}, rubric=TWO_TASKS)
    text = "student,task,score,comment\nann_7,count,4,Appeal upheld\nann_7,lengths,,Neat\n"
    file, log = save("out/adjustments.csv", text), tmp_path / "out/students/ann_7/logs/lengths.log"
    log.unlink()
    for options in [], ["--only", "lengths"], ["--only", "count"]:
        grade({}, *options, rubric=TWO_TASKS)
        comments = "lengths: Neat; count: score changed from 0 to 4: Appeal upheld"
        assert book()[1] == ["ann_7", "5", "4", "9", "", comments]
        assert book("canvas.csv")[1] == ["ann_7", "7", "", "9"]
        feedback = text_of(tmp_path / "out/feedback/ann_7.txt")
        assert "lengths: 5/5" in feedback and "count: 4/5" in feedback and "upheld" in feedback
        assert log.exists() == bool(options) and text_of(file) == text


def test_a_bad_adjustment_stops_the_run_and_keeps_the_gradebook(grade, book, save):
    grade({"Ann/ngram_tasks.py": LENGTHS})
    save("out/adjustments.csv", "student,task,score,comment\nAnne,lengths,1,")
    assert "line 2: there is no student 'Anne'" in grade({}, code=1)
    assert totals(book()) == {"Ann": ("5", "")}


@pytest.mark.parametrize("name, score", [("class_out", 10), ("class_out_3.0.0", 8.4)])
def test_a_released_class_folder_and_stored_adjustments_open(grade, book, tmp_path, name, score):
    shutil.copytree(STORED / name, tmp_path / "out")
    shutil.copy(STORED / "adjustments.csv", tmp_path / "out")
    files = {"Ann/ngram_tasks.py": LENGTHS, "Bob/notes.txt": ""}
    said = grade(files, "--only", "lengths", rubric=RUBRIC + "common_words = {}")
    assert "--seed 4711" in said
    assert [row[:4] for row in book()[1:]] == [["Ann", "5", "7.5", "12.5"], ["Bob", "0", "0", "0"]]
    assert "common_words: from an earlier run" in book()[1][4]
    assert f"from {score} to 7.5" in book()[1][5]


def test_part_of_a_rubric_gives_no_total_and_the_rubric_may_not_be_forgotten(grade, book, tmp_path):
    grade({"ann_7_1_ngram_tasks.py": LENGTHS}, "--only", "lengths", rubric=TWO_TASKS)
    assert (
        book()[1][:5] == ["ann_7", "5", "", "", "not graded yet"] and len(book("canvas.csv")) == 1
    )
    command = [*GRADE, "--class", tmp_path / "class", "--out", tmp_path / "out", "--only", "count"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and "was graded with --rubric" in done.stderr
