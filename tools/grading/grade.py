"""Grades one submission, or a class, as a course would. Each script runs in a sandbox."""

import argparse
import os
import tempfile
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from tools import command
from tools.generate import write
from tools.grading import folder, options, runner
from tools.grading.attempt import grade
from tools.grading.classroom import roster
from tools.grading.classroom.downloads import class_in, students_in
from tools.grading.classroom.records import Classroom, Inputs
from tools.grading.marking import feedback
from tools.grading.rubric import VISIBILITIES, warn_of_weak_inputs
from tools.grading.running import limits
from tools.grading.running.execution import LIBRARIES, Plan
from tools.grading.running.other_user import other_user
from tools.grading.running.sandbox import NoSandbox, Sandbox
from tools.grading.running.submission import BROKEN_ZIP, Work, unzip, uploads_in
from tools.grading.task import Input, Task
from tools.paths import OUT, ROOT


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run_all.sh grade", description=__doc__)
    add = parser.add_argument
    add("work", metavar="DIR", nargs="?", type=Path, help="the scripts (default: ours)")
    add("--class", dest="is_class", action="store_true", help="DIR is a class's folder or download")
    add("--rubric", metavar="FILE", type=Path, help="tasks, points and more; see docs/rubric.toml")
    add("--only", dest="names", metavar="TASK", nargs="+", default=[], help="tasks or scripts")
    add("--student", metavar="NAME", help="with --class: grade only this student, afresh")
    add("--seed", type=int, help="for the inputs (default: a new one, or the class's)")
    add("--full", action="store_true", help="stream for 10 minutes")
    add("--jobs", metavar="N", type=int, help="scripts at once (default: by cores and memory)")
    add("--no-sandbox", action="store_true", help="for a throwaway container, or your own code")
    options.add_options(parser)
    args = parser.parse_intermixed_args()
    options.complete(parser, args, OUT / ("class" if args.is_class else "grade"))
    if args.is_class and not args.work:
        parser.error("--class needs DIR, the folder of submissions")
    if args.student is not None and not args.is_class:
        parser.error("--student is for --class")
    args.no_sandbox |= not args.work  # our own scripts need none
    if args.cluster and not args.no_sandbox:
        parser.error("--cluster runs a script outside the sandbox, so it needs --no-sandbox")
    if args.jobs is not None and (args.jobs < 1 or not args.is_class):
        parser.error("--jobs is for --class, and is at least 1")
    if args.no_sandbox and (args.jobs or 1) > 1:
        parser.error("--jobs needs the sandbox, or students would share ports and files")
    args.jobs = args.jobs or (1 if args.no_sandbox else limits.default_jobs())
    args.work = (args.work or ROOT).absolute()
    if not (args.work.is_dir() or (args.is_class and args.work.suffix.lower() == ".zip")):
        parser.error(f"{args.work} is not a folder")
    return args


def make_inputs(tasks: list[Task], folder: Path, seed: int) -> Inputs:
    """Generate each input once, in the folder of the first task that reads it."""
    print(f"Generating inputs with --seed {seed}")
    made: dict[Input, Path] = {}
    inputs = {task.name: dict(task.files) for task in tasks}
    for task in tasks:
        for name, source in ({} if task.files else task.inputs).items():
            if source not in made:
                path = folder / task.name / (name + Path(source.sample).suffix)
                made[source] = write(path, source.lines(seed))
            inputs[task.name][name] = made[source]
    return inputs


def grade_one(args: argparse.Namespace, plan: Plan, seed: int, scratch: Path) -> int:
    inputs = make_inputs(args.tasks, plan.out / "inputs", seed)
    work = Work(uploads_in(args.work), scratch / "work")
    # What students see runs first, so that no file left behind can bring a hidden input into it.
    in_turn = sorted(args.tasks, key=lambda t: (VISIBILITIES.index(t.visibility), not t.details))
    results = runner.run_each(in_turn, plan, lambda t: grade(t, inputs[t.name], plan, work))
    results.sort(key=lambda result: args.tasks.index(result.task))
    written = feedback.write_grades(results, seed, plan.out)
    feedback.add_to_vocareum(plan.out)
    written.append(feedback.write_report(results, seed, plan.out, args.charts))
    return runner.print_summary(results, written, with_scores=True)


def remember_rubric(args: argparse.Namespace, note: Path) -> None:
    """Record the class's rubric. To regrade a part without it would mix points, and is refused."""
    if args.rubric:
        note.write_bytes(bytes(args.rubric.absolute()))
    elif (args.names or args.student) and note.exists():
        used = os.fsdecode(note.read_bytes())
        raise command.UserError(f"this class was graded with --rubric {used}; give that again")
    else:
        note.unlink(missing_ok=True)


def grade_class(args: argparse.Namespace, plan: Plan, seed: int, scratch: Path) -> int:
    if not args.work.is_dir():
        try:
            unzip(args.work, scratch, max_bytes=float("inf"))
        except BROKEN_ZIP as error:
            raise command.UserError(f"{args.work} does not open: {error}") from error
    earlier = roster.load(plan.out)
    students, left_out = students_in(
        args.work if args.work.is_dir() else class_in(scratch), earlier
    )
    if not students:
        raise command.UserError(f"{args.work} holds no student's work")
    for path in left_out:
        print(f"Left out, as it is no student's work: {path.name!r}")
    remember_rubric(args, plan.out / "rubric.txt")
    counted = args.counted if args.rubric else args.tasks
    everyone = roster.merged(earlier, students, args.student)
    classroom = Classroom(everyone, args.every_task, counted, plan, seed)
    inputs = make_inputs(args.tasks, plan.out / "inputs", seed)
    afresh = bool(args.names or args.student)
    return 0 if classroom.grade(inputs, afresh, args.charts, args.jobs) else 3


def sandbox_for(args: argparse.Namespace) -> AbstractContextManager[NoSandbox]:
    on_platform = os.environ.get("GRADER_ON_PLATFORM") and os.geteuid() == 0
    if args.no_sandbox and not on_platform:
        return nullcontext(NoSandbox())
    args.out.mkdir(parents=True, exist_ok=True)  # only what exists can be hidden
    inputs = [path for task in args.every_task for path in task.files.values()]
    private = [args.out, *filter(None, [args.rubric]), *inputs]
    if args.no_sandbox:
        ours = [ROOT / "tools", *ROOT.glob("*.zip")]  # the bundle may lie where it was unpacked
        return other_user(LIBRARIES, [*ours, *private, *feedback.vocareum_files()])
    return nullcontext(Sandbox(LIBRARIES, [args.work, *private], args.jobs))


def main() -> int:
    args = parse_args()
    warn_of_weak_inputs(args.tasks)
    with (
        sandbox_for(args) as sandbox,
        runner.planned(args, sandbox) as plan,
        tempfile.TemporaryDirectory() as scratch,
    ):
        seed = folder.choose_seed(plan.out, args.seed, is_rerun=args.is_class)
        return (grade_class if args.is_class else grade_one)(args, plan, seed, Path(scratch))


if __name__ == "__main__":
    command.run(main)
