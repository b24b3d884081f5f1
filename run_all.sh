#!/usr/bin/env bash
# Sets up .venv on first use, then runs and checks the assignments. See ./run_all.sh --help.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
venv=$root/.venv

fail() {
  echo "run_all.sh: error: $1" >&2
  exit 1
}

# how_to_install DEBIAN_PACKAGES BREW_PACKAGE
how_to_install() {
  if [[ $OSTYPE == darwin* ]]; then echo "brew install $2"; else echo "sudo apt install $1"; fi
}

need_java() {
  local java=${JAVA_HOME:+$JAVA_HOME/bin/}java pattern='version "([0-9]+)' version=none
  [[ $("$java" -version 2>&1 || true) =~ $pattern ]] && version=${BASH_REMATCH[1]}
  [[ $version == 1 ]] && version=8
  [[ $version != none && $version -ge 17 ]] ||
    fail "Spark needs Java 17 or newer (found: $version${JAVA_HOME:+ in JAVA_HOME}): $(
      how_to_install openjdk-17-jre-headless "--cask temurin@17")"
}

make_venv() {
  local python
  # An environment that we made does not survive a move. One that the user made is never removed.
  if [[ -f $venv/home && $(<"$venv/home") != "$venv" ]]; then rm -r "$venv"; fi
  "$venv/bin/python" -m pip --version >/dev/null 2>&1 && return
  for python in python3 python3.13 python3.12 python3.11 python3.14; do
    if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      "$python" -m venv "$venv"
      echo "$venv" >"$venv/home"
      return
    fi
  done
  fail "Python 3.11 or newer, with venv, is needed: $(how_to_install "python3 python3-venv" python@3.13)"
}

# install FILE: its packages, unless this very list is installed already.
install() {
  local stamp=$venv/installed-${1//\//-}
  cmp -s "$root/$1" "$stamp" && return
  echo "Installing $1 into .venv" >&2
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$root/$1" ||
    fail "could not install $1; pip's reason is above"
  cp "$root/$1" "$stamp"
}

# install_tweepy3: students' scripts use it, and it cannot stand beside tweepy 4.
install_tweepy3() {
  local list=$root/tools/grading/tweepy3.txt folder=$venv/tweepy3
  cmp -s "$list" "$folder/installed" && return
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --upgrade --target "$folder" -r "$list" || fail "could not install tweepy 3; pip's reason is above"
  cp "$list" "$folder/installed"
}

command=${1:-}
development=false
[[ $command =~ ^(test|accuracy|benchmark|load)$ ]] && development=true

if [[ -n ${SPARK_SUBMIT:-} ]]; then
  found=$(command -v -- "$SPARK_SUBMIT" || true)
  [[ -f $found && -x $found ]] || fail "SPARK_SUBMIT is not a program: $SPARK_SUBMIT"
  SPARK_SUBMIT=$(cd "$(dirname "$found")" && pwd)/$(basename "$found")
fi
own_spark=false
if [[ -z ${SPARK_SUBMIT:-} ]] || $development; then own_spark=true; fi
[[ $command =~ ^(report|bundle|grader-stack)$ ]] && own_spark=false

$own_spark && need_java
make_venv
install tools/requirements.txt
$own_spark && install requirements.txt
$development && install tests/requirements.txt
[[ $command =~ ^(setup|grade|test)$ ]] && install_tweepy3

export PYTHONPATH=$root
$own_spark && "$venv/bin/python" -P -m tools.spark.tune
case $command in
  test) cd "$root" && exec "$venv/bin/python" -m pytest "${@:2}" ;;
  accuracy | benchmark | load) exec "$venv/bin/python" -P -m "tools.measuring.$command" "${@:2}" ;;
  setup) echo "Ready. To use spark-submit: source $(printf %q "$venv/bin/activate")" ;;
  report | bundle) exec "$venv/bin/python" -P -m "tools.grading.$command" "${@:2}" ;;
  live) exec "$venv/bin/python" -P -m tools.inputs.live "${@:2}" ;;
  grader-stack) exec "$venv/bin/python" -P -m tools.spark.grader_stack "${@:2}" ;;
  *) exec "$venv/bin/python" -P -m tools.grading.runner "$@" ;;
esac
