#!/usr/bin/env bash
# check.sh [TASK...]: grades the scripts in this folder with the course's checks.
# The first run installs Spark into grader/.venv.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$here/out"
touch "$here/out/.run_all" # so that the grader does not copy your outputs with your scripts
exec bash "$here/grader/run_all.sh" grade "$here" --no-sandbox --no-charts \
  --rubric "$here/grader/rubric.toml" --out "$here/out/checked" ${1+--only "$@"}
