#!/usr/bin/env bash
# Sets up .venv on first use, then runs and checks the assignments. See ./run_all.sh --help.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
venv=$root/.venv

if [[ ${1:-} == --help || ${1:-} == -h ]]; then
  cat <<'END'
./run_all.sh [TASK ...] [--cluster]     runs and checks our scripts, on the samples in data/
./run_all.sh setup                      only installs Spark into .venv
./run_all.sh report PATH ...            draws charts of any outputs of the scripts
./run_all.sh live                       shows Bluesky's top hashtags, as they are posted
./run_all.sh grade [DIR] [--class]      grades one submission or a class, as a course would
./run_all.sh bundle                     writes the grader as a zip, for Gradescope or Vocareum
./run_all.sh starter                    writes a zip for students: skeletons, samples and checks
./run_all.sh grader-stack               installs the course's Python 3.6 and Spark 2.3.2
./run_all.sh test [PYTEST ARGUMENTS]    runs the tests
./run_all.sh accuracy|benchmark|load    measures the scripts

A TASK is a script, such as task1 or common_words, or a job, such as rf.
For more options, add --help after a command or a task.
END
  exit
fi

fail() {
  echo "run_all.sh: error: $1" >&2
  exit 1
}

# is_release PATTERN: whether this is one of those releases of Debian or Ubuntu.
is_release() {
  [[ -r /etc/os-release && $(</etc/os-release) =~ $1 ]]
}

# how_to_install DEBIAN_PACKAGES BREW_PACKAGE
how_to_install() {
  if [[ $OSTYPE == darwin* ]]; then echo "brew install $2"; else echo "sudo apt install $1"; fi
}

require_java() {
  local java=${JAVA_HOME:+$JAVA_HOME/bin/}java pattern='version "([0-9]+)' version=none
  [[ $("$java" -version 2>&1 || true) =~ $pattern ]] && version=${BASH_REMATCH[1]}
  [[ $version == 1 ]] && version=8
  local newest=21 # Debian 12 has only 17, and Debian 13 has no 17
  is_release 'bullseye|bookworm|focal|jammy' && newest=17
  [[ $version != none && $version -ge 17 ]] ||
    fail "Spark needs Java 17 or newer (found: $version${JAVA_HOME:+ in JAVA_HOME}): $(
      how_to_install "openjdk-$newest-jre-headless" "--cask temurin@17")"
}

# is_supported PYTHON: whether pyspark lists its version.
is_supported() {
  "$1" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))' 2>/dev/null
}

make_venv() {
  local python needed="Python 3.11 to 3.14, with venv, is needed"
  # Remove an environment of ours that was moved, is unfinished, or has another Python. One that
  # the user made is never removed.
  if [[ -f $venv/home ]] && { [[ $(<"$venv/home") != "$venv" ]] || ! is_supported "$venv/bin/python"; }; then
    rm -r "$venv"
  fi
  if [[ -f $venv/bin/activate ]] && "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    is_supported "$venv/bin/python" || fail "$needed; delete $venv, which has another"
    return
  fi
  for python in python3 python3.13 python3.12 python3.11 python3.14; do
    if is_supported "$python" && "$python" -c 'import ensurepip' 2>/dev/null; then
      [[ -e $venv ]] || { mkdir "$venv" && echo unfinished >"$venv/home"; }
      "$python" -m venv "$venv"
      echo "$venv" >"$venv/home"
      return
    fi
  done
  python=python3
  is_release jammy && python=python3.11 # Ubuntu 22.04's own is 3.10
  fail "$needed: $(how_to_install "$python $python-venv" python@3.13), or get 3.13 from python.org"
}

# install FILE: installs its packages, unless this very list is installed already.
install() {
  local stamp=$venv/installed-${1//\//-}
  cmp -s "$root/$1" "$stamp" && return
  echo "Installing $1 into .venv" >&2
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$root/$1" ||
    fail "could not install $1; pip's reason is above"
  cp "$root/$1" "$stamp"
}

# install_apart NAME: installs an older tweepy for students' scripts, in a folder of its own.
install_apart() {
  local list=$root/tools/grading/running/$1.txt folder=$venv/$1
  cmp -s "$list" "$folder/installed" && return
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --upgrade --target "$folder" -r "$list" || fail "could not install $1; pip's reason is above"
  cp "$list" "$folder/installed"
}

# Each command's module, and what it needs besides the tools' own packages.
spark=spark
[[ -z ${SPARK_SUBMIT:-} ]] || spark=""
case ${1:-} in
  setup) module="" needs="$spark tweepy" ;;
  grade) module=tools.grading.grade needs="$spark tweepy" ;;
  live) module=tools.inputs.live needs=$spark ;;
  report) module=tools.charts.report needs="" ;;
  bundle | starter) module=tools.grading.$1 needs="" ;;
  grader-stack) module=tools.spark.grader_stack needs="" ;;
  test) module=pytest needs="spark tests tweepy" ;;
  accuracy | benchmark | load) module=tools.measuring.$1 needs="spark tests" ;;
  *) module=tools.demo needs=$spark && set -- demo "$@" ;;
esac

if [[ -n ${SPARK_SUBMIT:-} ]]; then
  found=$(command -v -- "$SPARK_SUBMIT" || true)
  [[ -f $found && -x $found ]] || fail "SPARK_SUBMIT is not a program: $SPARK_SUBMIT"
  SPARK_SUBMIT=$(cd "$(dirname "$found")" && pwd)/$(basename "$found")
fi

[[ $needs == *spark* ]] && require_java
make_venv
install tools/requirements.txt
[[ $needs == *spark* ]] && install requirements.txt
[[ $needs == *tests* ]] && install tests/requirements.txt
[[ $needs == *tweepy* ]] && for tweepy in tweepy3 tweepy4; do install_apart $tweepy; done

export PYTHONPATH=$root
[[ $needs == *spark* ]] && "$venv/bin/python" -P -m tools.spark.tune
[[ $module == pytest ]] && cd "$root"
[[ $module ]] && exec "$venv/bin/python" -P -m "$module" "${@:2}"
echo "Ready. To use spark-submit: source $(printf %q "$venv/bin/activate")"
