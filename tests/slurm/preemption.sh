# shellcheck shell=bash disable=SC2016,SC2154,SC2034,SC2317
# Preemption by partition and by QOS, with and without a grace time. One cluster serves each kind:
# every victim has a node, and a partition or QOS, of its own.

recorded_states() { sacct -nXDP -j "$1" -o State | xargs; }

# The application counts its SIGTERMs and leaves after the first. The script then starts a
# checkpoint aprun, and ends as $1 says.
victim_script() {
  echo 'aprun -q sh -c '\''trap "echo warned; n=1" TERM; touch ready.$SLURM_JOB_ID; until [ -n "$n" ]; do sleep 0.1; done; sleep 2'\''
    aprun -q echo checkpoint; '"$1"
}

# expect_preemption MODE GRACE ENDING NODE VICTIM_OPTION PREEMPTOR_OPTION
expect_preemption() {
  local mode=$1 grace=$2 victim preemptor
  victim=$(submit -w "$4" "$5" "$(victim_script "$3")")
  eventually test -e "ready.$victim"
  preemptor=$(submit -w "$4" "$6" 'aprun sleep 600')
  patience=90 eventually has_claim "$preemptor"

  expect_true "$(time_of "$victim" gone) <= $(time_of "$preemptor" reserved)"
  if ((grace > 0)); then
    expect_eq "$(grep -x 'warned\|checkpoint' "$victim.out" | xargs)" "warned checkpoint"
    expect_has "$(history_of "$victim")" "claimed signalled claim-ended claimed claim-ended released"
  else
    expect_lacks "$(history_of "$victim")" signalled
  fi
  if [[ $mode == cancel ]]; then
    eventually is "$victim" PREEMPTED
    expect_has "$(grep "^JobId=$victim " "$CLUSTER_DIR/jobcomp.log")" JobState=PREEMPTED
    eventually prints PREEMPTED recorded_states "$victim"
  else
    eventually is "$victim" PENDING
    expect_eq "$(job_field "$victim" RestartCnt)" 1
    eventually mentions PENDING recorded_states "$victim"
    [[ $(recorded_states "$victim") == @(PREEMPTED|REQUEUED)\ PENDING ]] || fail "$(recorded_states "$victim")"
  fi
}

# each_case FUNCTION: calls it with MODE GRACE ENDING NODE NAME for every case, all at once.
each_case() {
  local index=0 case pids=() pid
  for case in 'cancel 0 true' 'requeue 0 true' 'cancel 8 true' 'cancel 8 false' 'cancel 8 kill_self' 'cancel 8 linger' \
    'requeue 8 true' 'requeue 8 false'; do
    read -r mode grace ending <<<"$case"
    [[ $ending != kill_self ]] || ending='kill -KILL $$'
    [[ $ending != linger ]] || ending='sleep 600'
    "$1" "$mode" "$grace" "$ending" "nid0000$index" "case$index" &
    pids+=($!) index=$((index + 1))
  done
  for pid in "${pids[@]}"; do wait "$pid"; done
}

# cluster: --accounting --nodes 8 --cleanup-delay 1 --slurm PreemptType=preempt/partition_prio --slurm PreemptMode=CANCEL
partition_preemption_warns_once_and_is_recorded_as_such() {
  one() {
    scontrol create PartitionName="low_$5" Nodes="$4" PriorityTier=1 PreemptMode="$1" GraceTime="$2"
    scontrol create PartitionName="high_$5" Nodes="$4" PriorityTier=9
    expect_preemption "${@:1:4}" "--partition=low_$5" "--partition=high_$5"
  }
  each_case one
}

# cluster: --accounting --nodes 8 --cleanup-delay 1 --slurm PreemptType=preempt/qos --slurm PreemptMode=CANCEL --slurm AccountingStorageEnforce=qos
qos_preemption_warns_once_and_is_recorded_as_such() {
  one() {
    flock . sacctmgr -Qi add qos "low_$5" PreemptMode="$1" GraceTime="$2"
    flock . sacctmgr -Qi add qos "high_$5" Preempt="low_$5"
    flock . sacctmgr -Qi modify user "$CLUSTER_USER" set "QOS+=low_$5,high_$5"
    scontrol create PartitionName="$5" Nodes="$4"
    eventually sbatch --test-only -Q -p "$5" "--qos=high_$5" --wrap true
    SBATCH_PARTITION=$5 expect_preemption "${@:1:4}" "--qos=low_$5" "--qos=high_$5"
  }
  each_case one
}

# cluster: --nodes 1 --slurm PreemptType=preempt/partition_prio --slurm PreemptMode=CANCEL --slurm 'PartitionName=batch Nodes=ALL Default=YES GraceTime=60' --slurm 'PartitionName=high Nodes=ALL PriorityTier=9'
a_reconfigure_during_grace_does_not_warn_again() {
  victim=$(start_job "$stubborn")
  eventually test -s stubborn.pid
  submit -p high true >/dev/null
  eventually has_had "$victim" signalled
  scontrol reconfigure
  stays 3 prints 1 stat_of apkill
  kill -KILL "$(<stubborn.pid)"
  eventually is "$victim" PREEMPTED
}

# The stepds leave before the reconfigure: slurmd would drop the kills that it is still serving.
# cluster: --nodes 5 --cleanup-delay 14 --cray StepdReleaseTimeout=2 --slurm KillWait=1 --slurm MessageTimeout=4 --slurm SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1 --slurm PreemptType=preempt/partition_prio --slurm PreemptMode=CANCEL --slurm 'PartitionName=high Nodes=ALL PriorityTier=9'
each_job_preempts_what_it_needs_once_however_long_alps_cleans() {
  submit --array=1-5 'aprun sleep 600' >/dev/null
  eventually prints 5 stat_of applications
  first=$(submit -p high 'aprun sleep 600')
  second=$(submit -p high -N2 'aprun sleep 600')
  running() { squeue -h -p batch -t R | wc -l; }
  patience=10 eventually prints 2 running
  stays 6 prints 2 running
  scontrol reconfigure
  eventually has_claim "$first"
  eventually has_claim "$second"
  expect_eq "$(running)" 2
}

# cluster: --nodes 2 --cleanup-delay 13 --slurm KillWait=1 --slurm MessageTimeout=10 --slurm SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1 --slurm PreemptType=preempt/partition_prio --slurm PreemptMode=CANCEL --slurm 'PartitionName=high Nodes=ALL PriorityTier=9'
a_victims_epilog_that_outlasts_the_clean_up_costs_no_second_victim() {
  printf '#!/bin/sh\nuntil [ -e %q/go ] || [ ! -d %q ]; do /bin/sleep 0.2; done\n' "$PWD" "$PWD" >epilog
  chmod 755 epilog
  sed -i '/^Epilog=/d' "$SLURM_CONF"
  echo "Epilog=$PWD/epilog" >>"$SLURM_CONF"
  cluster-daemon stop slurmd
  scontrol reconfigure
  cluster-daemon start slurmd
  submit --array=1-2 'aprun sleep 600' >/dev/null
  eventually prints 2 stat_of applications
  urgent=$(submit -p high 'aprun sleep 600')
  running() { squeue -h -p batch -t R | wc -l; }
  eventually prints 1 running
  eventually prints 1 stat_of reservations
  stays 4 prints 1 running
  touch go
  eventually has_claim "$urgent"
  expect_eq "$(running)" 1
}

# cluster: --nodes 2 --cleanup-delay 1 --slurm PreemptType=preempt/partition_prio --slurm PreemptMode=SUSPEND,GANG --cray MaxStepdWaiters=0 --slurm 'PartitionName=batch Nodes=ALL Default=YES OverSubscribe=FORCE:1' --slurm 'PartitionName=high Nodes=ALL PriorityTier=9 OverSubscribe=FORCE:1'
preemption_by_suspension_goes_through_switch() {
  # At the full hour slurmdbd adds a suspended job's memory to its preemptor's, and logs an error.
  has_time_before_the_hour() { ((10#$(date +%M%S) < 5830)); }
  patience=100 eventually has_time_before_the_hour
  salps check >/dev/null
  victim=$(start_job -N2 'aprun -q sh -c "until [ -e go ]; do sleep 0.1; done"')
  before=$(errors_logged)
  for _ in 1 2; do
    urgent=$(submit -p high 'aprun true')
    eventually is "$urgent" COMPLETED
    eventually is "$victim" RUNNING
  done
  touch go
  eventually is "$victim" COMPLETED
  expect_eq "$(history_of "$victim")" "reserved confirmed claimed suspended resumed suspended resumed claim-ended released gone"
  expect_eq "$(errors_logged)" "$before"
}
