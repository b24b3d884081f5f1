#!/usr/bin/env bash
# Vocareum's grade.sh, with the rest of the bundle unpacked beside it. It grades the folder that it
# starts in, on the box's own Spark. Only this folder reaches the grading container, so
# `bash grade.sh --setup`, run once, installs the grader's libraries here.
set -uo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
libraries=$scripts/libraries

fail() {
  echo "Grader error, so there is no score. Please tell the course staff: $1"
  exit 1
}

for python in "$scripts/python/bin/python3" python3 python3.13 python3.12 python3.11 ""; do
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
done
[[ $python ]] || fail "the grader needs Python 3.11 or newer, on the box or in $scripts/python"

if [[ ${1:-} == --setup ]]; then
  set -e
  pip=("$python" -m pip install --quiet --disable-pip-version-check --no-deps --upgrade --target)
  "${pip[@]}" "$libraries" "$(grep ^psutil "$scripts/tools/requirements.txt")"
  for name in tweepy3 tweepy4; do
    "${pip[@]}" "$libraries/$name" -r "$scripts/tools/grading/running/$name.txt"
  done
  chmod -R a+rX,go-w "$scripts"
  echo "Ready."
  exit
fi

[[ -d $libraries ]] || fail "run 'bash grade.sh --setup' in $scripts once"
SPARK_SUBMIT=${SPARK_SUBMIT:-$(command -v spark-submit || echo "${SPARK_HOME:-}/bin/spark-submit")}
[[ -x $SPARK_SUBMIT ]] || fail "no spark-submit was found; set SPARK_SUBMIT at the top of grade.sh"
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

# The grader adds to $vocareumGradeFile and $vocareumReportFile. Its own output would join the
# student's report, with what the rubric hides, so that goes to a log.
export SPARK_SUBMIT GRADER_LIBRARIES=$libraries GRADER_ON_PLATFORM=1 LC_ALL=C.UTF-8
PYTHONPATH=$scripts:$libraries "$python" -P -m tools.grading.grade "$PWD" --no-charts --no-sandbox \
  --rubric "$scripts/rubric.toml" --out "$out/grade" >"$out/log" 2>&1
[[ -f $out/grade/results.json ]] || fail "$(tail -n 1 "$out/log")"
