"""The bundle, in the layouts of Gradescope and Vocareum. .ci/bundle runs their set-up too."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.support import DATA, LENGTHS, PATIENCE, SMALL_YELP, gone, text_of
from tools.command import UserError
from tools.grading import bundle
from tools.paths import ROOT

AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's script")
RUBRIC = f"""[tasks]
lengths = {{ points = 2, inputs.text = '../orchard.txt' }}
task1.inputs = {SMALL_YELP}
"""
PRIES = """import os
def can(path, mode):
    try:
        return bool(open(path, mode))
    except PermissionError:
        return False
raise ValueError([path for path, mode in %r if can(path, mode)])
"""


@pytest.fixture
def tmp_path():
    """A folder that other users may enter, unlike pytest's own."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def unpack(save, tmp_path, monkeypatch):
    """The bundle, in a folder. It borrows this .venv, and runs scripts with the system's Python."""
    python = "/usr/bin/python3" if os.geteuid() == 0 else sys.executable
    submit = save("bin/submit.py", (ROOT / "tests/plain_submit.py").read_text())
    save("bin/spark-submit", f'#!/bin/sh\nexec "{python}" -S {submit} "$@"').chmod(0o755)
    monkeypatch.setenv("SPARK_SUBMIT", str(tmp_path / "bin/spark-submit"))
    monkeypatch.setenv("GRADER_LIBRARIES", str(tmp_path / "bin"))

    def into(folder, rubric=RUBRIC):
        shutil.copy(DATA / "text/orchard.txt", tmp_path)
        bundle.write_bundle(tmp_path / "b.zip", save("course/rubric.toml", rubric))
        (tmp_path / "orchard.txt").unlink()
        shutil.unpack_archive(tmp_path / "b.zip", folder)
        assert not list(folder.glob("*.py"))
        grade = (
            f'PYTHONPATH="{folder}" exec "{sys.executable}" -P -m tools.grading.grade "${{@:2}}"'
        )
        (folder / "run_all.sh").write_text(grade)
        shutil.copytree(Path(sysconfig.get_path("purelib"), "psutil"), folder / "libraries/psutil")
        save(folder / "python/bin/python3", f'#!/bin/sh\nexec "{sys.executable}" "$@"').chmod(0o755)

    return into


@pytest.fixture
def gradescope(unpack, save, tmp_path):
    """Grade these scripts in Gradescope's layout, and return results.json."""

    def run(scripts, rubric=RUBRIC):
        unpack(tmp_path / "autograder/source", rubric)
        script = shutil.copy(tmp_path / "autograder/source/run_autograder", tmp_path / "autograder")
        for name, source in scripts.items():
            save(f"autograder/submission/{name}", source)
        stdout = save("autograder/results/stdout", "kept")
        subprocess.run(["bash", script], check=True, timeout=PATIENCE)
        assert text_of(stdout) == "kept"
        return json.loads(text_of(stdout.with_name("results.json")))

    return run


def test_gradescopes_layout_with_a_flagged_submission(gradescope):
    results = gradescope({"ngram_tasks.py": LENGTHS, "task1.py": "import nothing_like_it"})
    assert [(t["score"], t["visibility"]) for t in results["tests"]] == [
        (2, "visible"),
        (0, "visible"),
    ]
    assert "ModuleNotFoundError" in results["tests"][1]["output"]
    assert "lacked a module" in results["extra_data"]["flags"][0]


@AS_ROOT
def test_on_gradescope_the_grader_the_inputs_and_the_results_are_closed(gradescope, save, tmp_path):
    save("autograder/submission_metadata.json", "earlier results")
    read = "source/rubric.toml source/inputs/lengths/text.txt source/tools/grading/task.py"
    write = "results/results.json run_autograder source/run_all.sh source/new"
    places = [(name, "r") for name in [*read.split(), "submission_metadata.json"]]
    places += [(name, "a") for name in write.split()]
    tries = [(f"{tmp_path}/autograder/{name}", mode) for name, mode in places]
    control = (str(save("open to all", "")), "r")
    results = gradescope({"ngram_tasks.py": PRIES % [*tries, control]})
    assert f"ValueError: {[control[0]]}" in results["tests"][0]["output"]


@AS_ROOT
def test_on_gradescope_no_process_file_or_user_is_left(gradescope, tmp_path):
    left = Path("/var/tmp", tmp_path.name)
    source = f"""import getpass, subprocess
child = subprocess.Popen(["/bin/sleep", "999"], env={{}}, start_new_session=True)
open({str(left)!r}, "w")
raise ValueError(f"{{child.pid}} {{getpass.getuser()}}")
"""
    said = gradescope({"ngram_tasks.py": source})["tests"][0]["output"]
    pid, user = said.rpartition("ValueError: ")[2].split()
    assert gone([pid]) and not left.exists() and user not in Path("/etc/passwd").read_text()


def test_a_hidden_tasks_input_cannot_be_left_for_a_visible_task(gradescope, save):
    (note := save("note", "")).chmod(0o666)
    scripts = {
        "ngram_tasks.py": f"open({str(note)!r}, 'w').write('hidden input')\n{LENGTHS}",
        "task1.py": f"raise ValueError(repr(open({str(note)!r}).read()))",
    }
    hidden, visible = gradescope(scripts, RUBRIC.replace("points = 2", "visibility = 'hidden'"))[
        "tests"
    ]
    assert hidden["score"] == 5 and text_of(note) and "ValueError: ''" in visible["output"]


@pytest.fixture
def vocareum(unpack, save, tmp_path, monkeypatch):
    def run(source):
        unpack(tmp_path / "resource/scripts")
        work = save("home/student/ngram_tasks.py", source).parent
        monkeypatch.setenv("vocareumGradeFile", str(save("grade", "style,1\n")))
        monkeypatch.setenv("vocareumReportFile", str(save("report", "Style: fine\n")))
        (tmp_path / "grade").chmod(0o666)
        assert not subprocess.check_output(
            ["bash", tmp_path / "resource/scripts/grade.sh"], cwd=work
        )
        return text_of(tmp_path / "grade"), text_of(tmp_path / "report")

    return run


def test_vocareum_grades_the_folder_that_it_starts_in(vocareum):
    grades, report = vocareum(LENGTHS)
    assert grades == "style,1\nlengths,2\ntask1,0\n"
    assert report.startswith("Style: fine\nlengths: 2/2\n")


def test_vocareums_report_is_text_even_if_it_is_shown_as_html(vocareum):
    _, report = vocareum("raise ValueError('<b>x</b>')")
    assert "ValueError: ‹b›x‹/b›" in report and "<" not in report


@AS_ROOT
def test_on_vocareum_root_closes_the_grader_for_the_run_only(vocareum, tmp_path):
    scripts = tmp_path / "resource/scripts"
    read = ["rubric.toml", "inputs/lengths/text.txt", "tools/grading/task.py"]
    tries = [(str(scripts / name), "r") for name in read] + [(str(tmp_path / "grade"), "a")]
    assert "ValueError: []" in vocareum(PRIES % tries)[1]
    assert all((scripts / name).stat().st_mode & 0o004 for name in ["tools", *read])


def test_anyone_may_read_every_file_of_the_bundle(tmp_path):
    bundle.write_bundle(tmp_path / "b.zip", None)
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        modes = {one.filename: one.external_attr >> 16 & 0o777 for one in archive.infolist()}
    assert set(modes.values()) == {0o644, 0o755} and modes["grade.sh"] == 0o755


def test_a_rubric_that_gradescope_would_cut_short_is_refused(save, tmp_path):
    with pytest.raises(UserError, match=r"stops at 40; .* The longest are rf \(40.0 minutes\)"):
        bundle.write_bundle(tmp_path / "b.zip", save("r.toml", "tasks.rf.time_limit = 2400"))
    assert not (tmp_path / "b.zip").exists()
