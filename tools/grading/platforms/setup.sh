#!/usr/bin/env bash
# Gradescope runs this once, as root, to build its image.
set -euo pipefail
source=$(cd "$(dirname "$0")" && pwd)
[[ -f $source/run_all.sh ]] || source=/autograder/source

missing=()
java=21
grep -qE 'jammy|bookworm' /etc/os-release && java=17 # Debian 13 has no 17
command -v java >/dev/null || missing+=("openjdk-$java-jre-headless")
command -v ps >/dev/null || missing+=(procps)
if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  missing+=(python3.11 python3.11-venv) # Ubuntu 22.04's own is 3.10
elif ! python3 -c 'import ensurepip' 2>/dev/null; then
  missing+=(python3-venv)
fi
if ((${#missing[@]})); then
  apt-get update -q
  DEBIAN_FRONTEND=noninteractive apt-get install -y -q "${missing[@]}"
fi

bash "$source/run_all.sh" setup
chmod -R a+rX,go-w "$source/.venv" # submissions run as another user
