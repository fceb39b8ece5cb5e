# shellcheck shell=bash
# What every story can use.

# A subshell's status is often lost, as in expect_eq "$(command)", so failures go into a file too.
note_failure() { echo "FAILED: $*" | tee -a "$STORY_FAILURES" >&2; }

fail() {
  note_failure "$* (lines ${BASH_LINENO[*]})"
  exit 1
}

expect_eq() { [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"; }
expect_has() { [[ $1 == *"$2"* ]] || fail "'$2' is not in: $1"; }
expect_lacks() { [[ $1 != *"$2"* ]] || fail "'$2' is in: $1"; }
expect_true() { (($1)) || fail "not true: $1"; }

# expect_failure STATUS TEXT COMMAND...: the command exits so, with TEXT on stderr.
expect_failure() {
  local status=0 said
  said=$("${@:3}" 2>&1 >/dev/null) || status=$?
  expect_eq "$status" "$1"
  expect_has "$said" "$2"
}

eventually() { wait_until "${patience:-40}" "$@" || fail "still not true: $*"; }

# Conditions for eventually and stays, each with the arguments TEXT COMMAND... A command that fails
# prints nothing too, so the two that a lack of output would satisfy need it to succeed.
prints() {
  local said
  said=$("${@:2}" 2>&1) || [[ -n $1 ]] || return
  [[ $said == "$1" ]]
}
never_mentions() {
  local said
  said=$("${@:2}" 2>&1) && [[ $said != *"$1"* ]]
}
mentions() { [[ $("${@:2}" 2>&1 || true) == *"$1"* ]]; }

# stays SECONDS COMMAND...: it holds throughout. Only for showing that something does not happen.
stays() {
  local until=$((${EPOCHREALTIME/./} + $1 * 1000000))
  while ((${EPOCHREALTIME/./} < until)); do
    "${@:2}" || fail "stopped being true: ${*:2}"
    pause 0.2
  done
}

# Slurm's records are dated to the second, and slurmdbd writes some over others of the same second.
await_next_second() { eventually is_later_than "$EPOCHSECONDS"; }
is_later_than() { ((EPOCHSECONDS > $1)); }

# Without them, the mock's compute nodes are not separate from this host.
needs_namespaces() { unshare -Urmu true 2>/dev/null || exit 77; }

# stat_of NAME: a count of the mock's, such as apkill or calls.RESERVE. jq would take longer than all else.
stat_of() { [[ $(mock-alps stats) =~ \"${1#*.}\":([0-9]+) ]] && echo "${BASH_REMATCH[1]}"; }
has_at_least() { (($(stat_of "$2") >= $1)); }

# history_of BATCH_ID: the kinds of event that the mock recorded for a job, in order.
history_of() {
  local events line kinds=() pattern="^ *[0-9.]+ +([a-z-]+) (.* )?batch_id=$1( |\$)"
  events=$(mock-alps events) || return
  while read -r line; do [[ ! $line =~ $pattern ]] || kinds+=("${BASH_REMATCH[1]}"); done <<<"$events"
  echo "${kinds[*]}"
}

# time_of BATCH_ID EVENT: when it first happened, in milliseconds.
time_of() {
  mock-alps events --json |
    jq -s --arg id "$1" --arg event "$2" 'map(select(.batch_id == $id and .event == $event))[0].seconds * 1000 | floor'
}

# pick WORD...: sets $picked. A subshell would not advance RANDOM.
pick() {
  local words=("$@")
  # shellcheck disable=SC2034  # for the caller
  picked=${words[RANDOM % $#]}
}

# For a script that must show state T when it is stopped. dash starts a foreground command with vfork,
# and shows state D if it is stopped before the exec.
# shellcheck disable=SC2034  # for the stories
idle_loop='while :; do sleep 0.1 & wait; done'

# process_state PID: its letter, or nothing if there is no such process.
process_state() {
  local stat
  [[ $1 == +([0-9]) ]] || fail "'$1' is no process id"
  read -r stat 2>/dev/null <"/proc/$1/stat" || return 0
  stat=${stat##*) }
  echo "${stat::1}"
}
is_dead() { [[ $1 == +([0-9]) && $(process_state "$1") == @(|Z) ]]; }
is_alive() { [[ $(process_state "$1") == [!Z] ]]; }

show_evidence() {
  set +e
  trap - ERR
  [[ -z ${MOCK_ALPS_SOCKET:-} ]] || mock-alps events | tail -n 40
  [[ -n ${CLUSTER_DIR:-} ]] || return 0
  timeout 5 squeue -t all -o '%i %T %N %r' | grep -v COMPLETED | head -n 40
  timeout 5 sinfo -N -o '%N %T %E' | head -n 20
  find . -name 'sanitizer.*' -exec head -n 60 {} +
  local log
  for log in "$CLUSTER_DIR"/{slurm*,backup}.log ./*.out; do
    [[ ! -f $log ]] || { echo "== $log" && tail -n 25 "$log"; }
  done
}

# build_mpi_program mpich|openmpi: makes ./sum, which prints "SIZE ranks: SUM" of the ranks. With an
# argument, the last rank aborts with status 7 while the others wait for it.
build_mpi_program() {
  "mpicc.$1" -o sum -x c - <<'PROGRAM'
#include <mpi.h>
#include <stdio.h>
int main(int argc, char** argv) {
  int rank, size, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (argc > 1 && rank == size - 1) MPI_Abort(MPI_COMM_WORLD, 7);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%d ranks: %d\n", size, sum);
  return MPI_Finalize();
}
PROGRAM
}
