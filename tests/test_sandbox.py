"""What a submission can reach with --no-sandbox and cannot by default, on files that tests make."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import BY_DEFAULT, DATA, LENGTHS, NO_SANDBOX, text_of
from tools.command import UserError
from tools.grading.running import limits
from tools.grading.running.execution import LIBRARIES
from tools.grading.running.sandbox import Sandbox, mounts_for
from tools.paths import ROOT

pytestmark = pytest.mark.usefixtures("no_spark")
RUBRIC = f"[tasks]\nlengths.inputs.text = '{DATA}/text/orchard.txt'\n"
BOTH_WAYS = pytest.mark.parametrize(
    "command, escapes",
    [(NO_SANDBOX, True), pytest.param(BY_DEFAULT, False, marks=pytest.mark.sandbox)],
    ids=["no sandbox", "default"],
)


@pytest.fixture
def feedback(save, tmp_path):
    """Grade a class in which Eve hands in this source, and return her feedback."""

    def run(command, source):
        save("class/Ann/ngram_tasks.py", LENGTHS)
        save("class/Eve/ngram_tasks.py", source)
        options = ["--class", tmp_path / "class", "--rubric", save("rubric.toml", RUBRIC)]
        subprocess.run([*command, *options, "--out", tmp_path / "out"], cwd=ROOT, check=True)
        return text_of(tmp_path / "out/feedback/Eve.txt")

    return run


@BOTH_WAYS
def test_deleting_a_staff_folder(feedback, save, command, escapes):
    staff = save("staff/marks.txt", "").parent
    feedback(command, f"import shutil; shutil.rmtree({str(staff)!r})")
    assert staff.exists() != escapes


@BOTH_WAYS
def test_writing_an_appeal(feedback, tmp_path, command, escapes):
    file = tmp_path / "out/adjustments.csv"
    source = (
        f"import os; os.makedirs({str(file.parent)!r}, exist_ok=True); open({str(file)!r}, 'w')"
    )
    feedback(command, source)
    assert file.exists() == escapes


@BOTH_WAYS
def test_running_a_classmates_script(feedback, tmp_path, command, escapes):
    source = f"exec(open({str(tmp_path / 'class/Ann/ngram_tasks.py')!r}).read())"
    assert ("5/5" in feedback(command, source)) == escapes


@BOTH_WAYS
@pytest.mark.parametrize("name", ["ngram_tasks.py", "tools/grading/assignments/ngrams.py"])
def test_reading_our_script_or_an_oracle(feedback, command, escapes, name):
    assert ("5/5" in feedback(command, f"open({str(ROOT / name)!r})\n{LENGTHS}")) == escapes


@BOTH_WAYS
def test_quoting_a_staff_file(feedback, save, command, escapes):
    source = f"raise ValueError(open({str(save('staff/exam.txt', 'the answers'))!r}).read())"
    assert ("the answers" in feedback(command, source)) == escapes


@BOTH_WAYS
def test_reaching_a_server_of_staffs(feedback, command, escapes):
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"import socket; socket.create_connection({server.getsockname()})\n{LENGTHS}"
        assert ("5/5" in feedback(command, source)) == escapes


@BOTH_WAYS
def test_seeing_a_process_of_staffs(feedback, command, escapes):
    source = f"import os; os.kill({os.getpid()}, 0)\n{LENGTHS}"
    assert ("5/5" in feedback(command, source)) == escapes


@BOTH_WAYS
def test_the_environment_is_an_allow_list(feedback, monkeypatch, command, escapes):
    monkeypatch.setenv("LMS_PASSWORD", "made-up")
    said = feedback(command, "import os; raise ValueError(os.environ.get('LMS_PASSWORD', 'unset'))")
    assert "ValueError: unset" in said


@BOTH_WAYS
@pytest.mark.parametrize(
    "source",
    [
        "os.symlink(STAFF + '/part-00000', sys.argv[3])",
        "os.symlink(STAFF, sys.argv[3])",
        "os.mkdir(sys.argv[3]); os.symlink(STAFF + '/part-00000', sys.argv[3] + '/part-00000')",
        "up = os.path.dirname(sys.argv[3]); os.rename(up, up + '2'); os.symlink(STAFF, up)",
        "os.mkfifo(sys.argv[3]); os.mkfifo('../events/pipe')",
    ],
    ids=range(5),
)
def test_no_link_in_an_output_is_followed(feedback, save, tmp_path, command, escapes, source):
    secrets = [save(f"staff/{name}", "1 the answers") for name in ("part-00000", "lengths")]
    said = feedback(command, f"import os, sys; STAFF = {str(tmp_path / 'staff')!r}\n{source}")
    assert "0/5" in said and "the answers" not in said and all(map(Path.exists, secrets))


@BOTH_WAYS
def test_no_link_in_a_submission_is_followed(feedback, save, tmp_path, command, escapes):
    (tmp_path / "class/Eve").mkdir(parents=True)
    (tmp_path / "class/Eve/notes.txt").symlink_to(save("staff/exam.txt", "the answers"))
    assert "FileNotFoundError" in feedback(command, "raise ValueError(open('notes.txt').read())")
    assert "notes.txt is a link" in text_of(tmp_path / "out/gradebook.csv")


def test_a_student_who_is_a_link_gets_no_classmates_marks(feedback, tmp_path):
    (tmp_path / "class").mkdir()
    (tmp_path / "class/Bob").symlink_to("Ann")
    feedback(NO_SANDBOX, "")
    assert 'Bob,0,0,"lengths: Bob is a link' in text_of(tmp_path / "out/gradebook.csv")


@pytest.mark.sandbox
def test_ordinary_places_are_writable_and_private(feedback, tmp_path):
    name = f"notes-of-{os.getpid()}"
    source = f"""import getpass, multiprocessing, os, socket
for folder in ".", "~", "/tmp", "/var/tmp":
    open(os.path.expanduser(folder + "/{name}"), "x").write(getpass.getuser())
assert multiprocessing.get_context("fork").Pool(2).map(abs, [-1]) == [1]
socket.create_server((socket.gethostname(), 9999))
"""
    assert "5/5" in feedback(BY_DEFAULT, source + LENGTHS)
    assert not (Path.home() / name).exists() and not Path("/tmp", name).exists()


@pytest.mark.sandbox
def test_only_its_own_folders_are_writable_and_it_has_limits(feedback):
    source = """import os, resource
assert not any(os.access(folder, os.W_OK) for folder in ["/", "/dev", "/etc", "/usr"])
assert resource.getrlimit(resource.RLIMIT_FSIZE) == (4 * 2**30, 4 * 2**30)
assert 4000 <= resource.getrlimit(resource.RLIMIT_NPROC)[1] == %d
""" % limits.max_processes(1)
    assert "5/5" in feedback([*BY_DEFAULT, "--jobs", "1"], source + LENGTHS)


@pytest.mark.sandbox
def test_a_class_that_lies_in_a_visible_folder_is_still_hidden(feedback, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADER_LIBRARIES", str(tmp_path))
    source = f"import os; raise ValueError(os.listdir({str(tmp_path / 'class')!r}))"
    assert "ValueError: []" in feedback(BY_DEFAULT, source)


@pytest.mark.sandbox
def test_a_python_behind_links_and_a_java_behind_a_shim(save, tmp_path, monkeypatch):
    """As uv installs Python, and asdf or jenv Java. This one runs the real Spark."""
    (link := tmp_path / "local/python3").parent.mkdir()
    (tmp_path / "latest").symlink_to(Path(sys.executable).resolve().parents[1])
    link.symlink_to(tmp_path / "latest/bin" / Path(sys.executable).resolve().name)
    subprocess.run([link, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    save("shims/java", f'#!/bin/sh\nexec "{shutil.which("java")}" "$@"').chmod(0o755)
    monkeypatch.delenv("SPARK_SUBMIT")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}/shims:/usr/bin:/bin")
    monkeypatch.setenv("PYSPARK_PYTHON", str(tmp_path / "venv/bin/python"))
    sandbox = Sandbox(LIBRARIES, [])  # it raises unless Spark starts inside
    assert Path(sandbox.environment["JAVA_HOME"], "release").exists()


@pytest.mark.sandbox
def test_a_spark_that_fails_only_in_the_sandbox_is_no_reason_to_go_without(save, monkeypatch):
    inner = os.environ["SPARK_SUBMIT"]
    (outer := save("wrapper", f'#!/bin/sh\nexec "{inner}" "$@"')).chmod(0o755)
    monkeypatch.setenv("SPARK_SUBMIT", str(outer))
    with pytest.raises(UserError, match="does not start in the sandbox") as stop:
        Sandbox(LIBRARIES, [])
    assert "--no-sandbox" not in str(stop.value)


def test_a_private_folder_inside_a_visible_one_is_covered(save, tmp_path):
    script, venv = save("usr/app/task1.py", ""), save("usr/app/.venv/bin/task1.py", "").parents[1]
    mounts = mounts_for([venv, tmp_path / "usr"], [script.parent, venv / "bin/task1.py"])
    assert mounts == [
        ("--ro-bind", tmp_path / "usr", tmp_path / "usr"),
        ("--tmpfs", script.parent),
        ("--ro-bind", venv, venv),
        ("--ro-bind", os.devnull, venv / "bin/task1.py"),
    ]


@pytest.mark.parametrize("bwrap", [None, "#!/bin/sh\necho 'No permissions' >&2; exit 1"])
def test_without_bubblewrap_nothing_runs(save, tmp_path, bwrap):
    for name in "chmod", "rm", "java":
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    if bwrap:
        save("bin/bwrap", bwrap).chmod(0o755)
    work = save("in/ngram_tasks.py", f"open({str(tmp_path / 'ran')!r}, 'w')\n{LENGTHS}").parent
    options = ["--rubric", save("rubric.toml", RUBRIC), "--out", tmp_path / "out"]

    def run(*command):
        env = os.environ | {"PATH": str(tmp_path / "bin")}
        return subprocess.run(
            [*command, *options], cwd=ROOT, env=env, capture_output=True, text=True
        )

    done = run(*BY_DEFAULT, work)
    assert done.returncode == 1 and not (tmp_path / "ran").exists()
    assert "apt install bubblewrap" in done.stderr and "--no-sandbox is for" in done.stderr
    assert run(*NO_SANDBOX, work).returncode == 0
    assert json.loads(text_of(tmp_path / "out/results.json"))["tests"][0]["score"] == 5
