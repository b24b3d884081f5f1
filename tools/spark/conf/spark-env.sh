# shellcheck shell=bash disable=SC2034
# Sourced, with every variable exported, each time that the Spark in .venv starts. These settings
# are environment variables and options of this one JVM, which Spark never sends to a cluster.

# Unless the user names a Python, "python3" is the one in .venv, active or not.
[[ -n ${PYSPARK_PYTHON:-} ]] || PATH=${SPARK_HOME%/lib*/python3*}/bin:$PATH
COMPILED_PYSPARK=$SPARK_HOME # see compiled_pyspark.pth

# Spark does not start if this machine's name has no address.
if command -v getent >/dev/null && ! getent ahosts "$(uname -n)" >/dev/null; then
  SPARK_LOCAL_IP=${SPARK_LOCAL_IP:-127.0.0.1}
fi

# spark-class calls this with Java's command in CMD. Our options go first, so that a user's win.
tune_java() {
  unset SPARK_ENV_LOADED # a Spark that this one starts must read this file too
  [[ ${CMD[0]} == */java ]] || return 0 # the pyspark shell starts Python first
  local word ours=(-XX:+ExitOnOutOfMemoryError) theirs=()

  # Classes that were loaded and verified once, at set-up. Java ignores an archive that does not fit.
  local archive=$SPARK_CONF_DIR/classes.jsa
  if [[ -f $archive ]]; then ours+=("-XX:SharedArchiveFile=$archive" "-Xlog:cds*=off"); fi

  # The optimising compiler takes a core from a short job. Let it wait for ten times the calls.
  ours+=(-XX:Tier4InvocationThreshold=50000 -XX:Tier4MinInvocationThreshold=6000
    -XX:Tier4CompileThreshold=150000 -XX:Tier4BackEdgeThreshold=400000)

  # For the default heap, the simplest collector is the fastest. Java refuses to start with two.
  local options=" ${CMD[*]} ${JAVA_TOOL_OPTIONS:-} ${JDK_JAVA_OPTIONS:-} ${_JAVA_OPTIONS:-}"
  if [[ $options == *" -Xmx1g "* && ! $options =~ -XX:\+Use[A-Za-z0-9]+GC ]]; then
    ours+=(-XX:+UseSerialGC)
  fi

  # Unix sockets to the Python workers have no password, so they need a folder that is ours alone.
  local private=/tmp/spark-assignments-$UID
  mkdir -m 700 "$private" 2>/dev/null
  if [[ -O $private && ! -L $private && $options != *java.io.tmpdir* ]] && chmod 700 "$private"; then
    ours+=("-Djava.io.tmpdir=$private")
    # Java and the driver's Python must agree. A Python that started Java cannot be told any more.
    # Workers in another Python lack tune.py's edit, and would print a trace when Spark ends.
    if [[ -z ${_PYSPARK_DRIVER_CONN_INFO_PATH:-} &&
      $(dirname "$(command -v "${PYSPARK_PYTHON:-python3}")") -ef ${SPARK_HOME%/lib*/python3*}/bin ]]; then
      export PYSPARK_UDS_MODE=${PYSPARK_UDS_MODE:-true}
    fi
  fi

  if [[ -t 2 ]]; then ours+=(-Dspark.ui.showConsoleProgress=true); fi

  for word in "${CMD[@]:1}"; do
    case $word in
      --add-modules=jdk.incubator.vector) ;; # only MLlib uses it, and Java warns of it at each start
      "$SPARK_CONF_DIR/:"*) theirs+=("${word#*:}:$SPARK_CONF_DIR/") ;; # an archive wants jars first
      *) theirs+=("$word") ;;
    esac
  done
  CMD=("${CMD[0]}" "${ours[@]}" "${theirs[@]}")
}
export -n -f tune_java
