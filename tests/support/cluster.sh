# shellcheck shell=bash
# What stories on a real Slurm can use.

# submit [SBATCH_OPTION]... SCRIPT: prints the job id. The output goes to ID.out.
submit() { sbatch --parsable --open-mode=append -o '%j.out' "${@:1:$#-1}" --wrap "${!#}"; }

# as_operator COMMAND...: with Slurm's own sbatch, also where ours acts as an ordinary user.
as_operator() { PATH=${PATH#*/as-user:} "$@"; }

job_field() { squeue -h -t all -j "$1" -O "$2:" 2>/dev/null | xargs; }
is() { [[ $(job_field "$1" State) == "$2" ]]; }
node_field() { sinfo -h -N -n "$1" -O "$2:" | sort -u | xargs; }
node_is() { [[ $(node_field "$1" StateLong) == "$2" ]]; }
logged() { grep -q -- "$1" "$CLUSTER_DIR"/slurm*.log; }
queue_is_empty() { [[ -z $(squeue -h) ]]; }
has_left_the_queue() { [[ -z $(squeue -h -j "$1") ]]; }
has_had() { [[ " $(history_of "$1") " == *" $2 "* ]]; }
has_claim() { [[ $(apstat -r) =~ batch:$1\ [^$'\n']*claim ]]; }
reservation_of() { basilctl inventory --reservations-only --json | jq --arg id "$1" '.reservations[] | select(.batch_id == $id).id'; }
stepd_of() { pgrep -x slurmstepd -s "$(mock-alps events | sed -n "s/.* confirmed .* batch_id=$1 .* pagg //p")"; }
on_slurm() { [[ $(scontrol --version) == *" $1."* ]]; }
in_front_end_mode() { [[ $CLUSTER_MODE == front-end ]]; }
show_login_nodes() { if in_front_end_mode; then scontrol show frontend; else scontrol -o show node | grep Features=aprun; fi; }
# update_login_node NAME SETTING...
update_login_node() { if in_front_end_mode; then scontrol update FrontendName="$1" "${@:2}"; else scontrol update NodeName="$1" "${@:2}"; fi; }
cancel_all() { scancel --user "$CLUSTER_USER"; }
errors_logged() { cat "$CLUSTER_DIR"/slurm[cd]*.log | grep -c 'error:'; }
reconfigure_with() { printf '%s\n' "$@" >>"$CLUSTER_DIR/cray.conf" && scontrol reconfigure; }

# An application that only SIGKILL ends. It writes its process id to stubborn.pid.
# shellcheck disable=SC2016,SC2034  # for the stories, and expanded by the job
stubborn='aprun sh -c '\''trap "" TERM; echo $$ >stubborn.pid; while :; do sleep 0.1; done'\'

# A script can be running before slurmctld has seen its launch leave. A restart in that moment makes
# the job CONFIGURING again for a while.
launch_is_settled() { ! mentions launching job_field "$1" system_comment; }

# start_job [SBATCH_OPTION]... SCRIPT: prints the job id once its aprun holds a claim.
start_job() {
  local job
  job=$(submit "$@")
  eventually has_claim "$job"
  eventually launch_is_settled "$job"
  echo "$job"
}

# output_of [SBATCH_OPTION]... SCRIPT: runs the job, and prints its output on one line.
output_of() {
  local job
  job=$(submit "$@") || return
  eventually has_left_the_queue "$job"
  tr -s ' \n' '  ' <"$job.out" | sed 's/^ //; s/ $//'
}

# A job that is none of the story's business. check_promises wants it alive and untouched.
start_bystander() { bystander=$(start_job "$@" 'aprun sleep 600'); }

# Waits until the controller's saved state is as new as what it shows now.
await_saved_state() {
  touch marker
  scontrol update JobId="$1" Comment="saved$RANDOM"
  eventually test "$CLUSTER_DIR/state/job_state" -nt marker
}

# restart_with_launches_in_doubt [COMMAND]...: as if slurmctld had stopped just after it queued each
# running job's launch. The command runs while it is down. The doubt lasts until the login node says
# which scripts it has, so its slurmd is stopped until end_doubt.
restart_with_launches_in_doubt() {
  cluster-daemon stop slurmctld
  # The two words are equally long.
  LC_ALL=C sed -i 's/ basil=1\.[0-9] / launching /g' "$CLUSTER_DIR/state/job_state"
  "$@"
  kill -STOP "$(cluster-daemon pid slurmd)"
  cluster-daemon start slurmctld
}
end_doubt() { kill -CONT "$(cluster-daemon pid slurmd)"; }

# Every story ends here: the design's promises, from the mock's own record.
check_promises() {
  if [[ -n ${bystander:-} ]]; then
    is "$bystander" RUNNING || fail "the bystander is $(job_field "$bystander" State)"
    expect_eq "$(history_of "$bystander")" "reserved confirmed claimed"
  fi
  expect_eq "$(stat_of conflicts)" "${expected_conflicts:-0}"
  expect_lacks "$(mock-alps events)" wrong-pagg
  expect_lacks "$(show_login_nodes)" DRAIN
  ! logged 'internal error' || fail "a daemon logged an internal error"

  mock-alps fault clear
  cancel_all
  eventually queue_is_empty
  eventually prints 0 stat_of reservations
  eventually prints idle sinfo -h -o %T
  expect_eq "$(find . "$CLUSTER_DIR" -type f \( -name core -o -name 'core.*' -o -name 'sanitizer.*' \))" ""
}
