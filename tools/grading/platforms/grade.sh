#!/usr/bin/env bash
# Vocareum's /voc/scripts/grade.sh, with the rest of the bundle unpacked beside it.
set -uo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
out=$(mktemp -d)

# The grader adds to $vocareumGradeFile and $vocareumReportFile. Its own output would join the
# student's report, with what the rubric hides, so that goes to a log.
LC_ALL=C.UTF-8 bash "$scripts/run_all.sh" grade "$scripts/../work" \
  --rubric "$scripts/rubric.toml" --out "$out/grade" >"$out/log" 2>&1

if [[ -f $out/grade/results.json ]]; then
  rm -rf "$out"
else
  echo "Grader error, so there is no score. Please tell the course staff: $(tail -n 1 "$out/log")"
  exit 1
fi
