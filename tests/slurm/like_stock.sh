# shellcheck shell=bash disable=SC2016,SC2154,SC2034,SC2317
# One random sequence of everyday commands goes to stock Slurm and to ours, and users must see the
# same. docs/jobs.md lists the differences that this allows. SEED and COMMANDS give another run.
#
# Jobs end only when told to, and each command waits for the last one to take effect, so the seed
# alone decides what happens.

. "$project_dir/tests/support/two_clusters.sh"

# CompleteWait keeps the scheduler from choosing while only some of a job's nodes are free. With
# priority/basic, the queue's order does not depend on the second of a submission.
settings=(--accounting --requeue-delay 5 --mock '--machine=xc40:4,knl:2' --slurm ReturnToService=0
  --slurm SchedulerParameters='batch_sched_delay=0,sched_interval=1,bf_interval=1' --slurm CompleteWait=60
  --slurm AllowSpecResourcesUsage=YES --slurm MinJobAge=3600 --slurm SelectTypeParameters=CR_Core
  --slurm PriorityType=priority/basic --slurm SlurmctldDebug=verbose)

job_script='trap "echo signalled" USR1; trap "exit \$((SLURM_JOB_ID % 3))" USR2
  $launcher sleep 900 2>/dev/null &
  echo "run ${SLURM_RESTART_COUNT:-0}"; while :; do sleep 900 & wait $!; done 2>/dev/null'

# pick_job STATE...: sets $job, or fails if there is none. It favours the last job, since many faults
# take several commands to one job.
pick_job() {
  local jobs IFS='|'
  mapfile -t jobs < <(awk -F'|' -v states="^($*)$" '$1 ~ /^[0-9_]+$/ && $2 ~ states { print $1 }' stock.said)
  ((${#jobs[@]} > 0)) || return
  if [[ "|${jobs[*]}|" == *"|$job|"* ]] && ((RANDOM % 3 != 0)); then return 0; fi
  pick "${jobs[@]}" && job=$picked
}

# No two jobs have limits so close that a second's difference could decide what is backfilled.
next_time_limit() { limit=$((10 * ((++limits * 37) % 101) + 17)); }

submit_something() {
  local options=(--exclusive --open-mode=append --output=%j.out) extra
  next_time_limit
  pick -N1 -N1 -N2 -N3 -N1-2 -n70 '-N2 --ntasks-per-node=4' '-n4 -c8' '-N2 --contiguous'
  read -ra extra <<<"$picked"
  options+=("${extra[@]}" "--time=$limit")
  pick '' '' --no-requeue --no-kill --deadline=now+2days --core-spec=1 --core-spec=1 --hint=nomultithread --mem=1G \
    --mem-per-cpu=100
  # The comment lets hosts_a_no_kill_script find --no-kill in squeue.
  [[ -z $picked ]] || options+=("$picked" "--comment=$picked")
  pick '' '' '' --hold --constraint=quad --exclude=nid00000 --nodelist=nid00003 --partition=extra --reservation=lent \
    array dependency
  case $picked in
    array) options+=(--array=1-2 --output=%A_%a.out) ;;
    dependency) ! pick_job RUNNING PENDING || options+=("--dependency=afterany:$job") ;;
    ?*) options+=("$picked") ;;
  esac
  on_both sbatch "${options[@]}" --job-name="job$limits" --wrap "$job_script"
}

# ALPS resumes a job only on free nodes, where Slurm would run two jobs on them.
nodes_are_free_for() {
  prints "" on stock squeue -h -t running -w "$(on stock job_field "$1" NodeList)"
}

change_a_job() {
  pick_job PENDING RUNNING SUSPENDED || return 0
  next_time_limit
  pick "TimeLimit=$limit" Name=renamed Features=quad Features=quad Features= Partition=batch ExcNodeList=nid00001 \
    Requeue=0 Dependency= MinCPUsNode=100
  on_both scontrol update "JobId=$job" "$picked"
}

# If that node goes DOWN, stock Slurm keeps the job but loses its notices: the difference "no-kill".
hosts_a_no_kill_script() { mentions "--no-kill $1" on stock squeue -h -t running,suspended -o '%k %B'; }

change_a_node() {
  local node=nid0000$((RANDOM % 6))
  pick DRAIN DOWN RESUME RESUME
  if [[ $picked == RESUME ]]; then
    node=$(on stock sinfo -h -t drain,down -o %N)
    [[ -z $node ]] || on_both scontrol update "NodeName=$node" State=RESUME
  elif [[ $picked == DRAIN ]] || hosts_a_no_kill_script "$node"; then
    on_both scontrol update "NodeName=$node" State=DRAIN Reason=test
  else
    # A --no-kill job that loses the node gets a new row in sacct only if its last one is from an earlier second.
    await_next_second
    on_both scontrol update "NodeName=$node" State=DOWN Reason=test
  fi
}

change_a_partition() {
  pick 'create PartitionName=extra Nodes=ALL' 'create PartitionName=extra Nodes=nid0000[2-5]' \
    'update PartitionName=batch Nodes=ALL' 'update PartitionName=extra State=DOWN' 'update PartitionName=extra State=UP' \
    'delete PartitionName=extra'
  read -ra words <<<"$picked"
  on_both scontrol "${words[@]}"
}

change_a_reservation() {
  pick 'nid0000[0-1]' 'nid0000[4-5]' ALL
  if [[ $(<stock.said) == *ReservationName=lent* ]]; then
    on_both scontrol delete ReservationName=lent
  else
    on_both scontrol create reservation ReservationName=lent "Nodes=$picked" "Users=$CLUSTER_USER" StartTime=now \
      Duration=2000 Flags=IGNORE_JOBS
  fi
}

# A signal that reaches slurmd while it reconfigures may be lost, on either side.
reconfigure() {
  local pids file
  pids=$(cat "$CLUSTER_DIR"/slurmd-*.pid)
  scontrol reconfigure || return
  for file in "$CLUSTER_DIR"/slurmd-*.pid; do eventually names_none_of "$pids" "$file"; done
}
names_none_of() {
  local pid
  read -r pid <"$2" && [[ $'\n'$1$'\n' != *$'\n'$pid$'\n'* ]]
}

# The script's answer to a signal or a notice is part of the state, so wait for it on the stock side.
tell_job() {
  local size
  size=$(stat -c %s "stock/$job.out")
  on_both "$@"
  has_grown() { (($(stat -c %s "stock/$job.out") > size)); }
  eventually has_grown
  expect_the_same_state "$*"
}

end_job() {
  on_both scancel --batch --signal=USR2 "$job"
  eventually never_mentions RUNNING on stock job_field "$job" State
  expect_the_same_state "the end of job $job"
}

# A suspended job's nodes are free only once ALPS has switched it out, which each new controller repeats.
await_switches() {
  ((switches += $1)) || return 0
  eventually prints "$switches" grep -c 'is switched out' "$CLUSTER_DIR/slurmctld.log"
}

# No job starts meanwhile, since ours would choose among fewer nodes. Half are resumed before
# another job can take their nodes.
suspend_job() {
  local open name
  open=$(sinfo -h -o '%R %a' | awk '$2 == "up" { print $1 }')
  for name in $open; do tell_both scontrol update "PartitionName=$name" State=DOWN; done
  tell_both scontrol suspend "$job"
  await_switches 1
  ((RANDOM % 2)) || on_both scontrol resume "$job"
  for name in $open; do on_both scontrol update "PartitionName=$name" State=UP; done
}

start_anew() {
  restarted=yes
  on_both "$1"
  await_switches "$(squeue -hr -t suspended | wc -l)"
}

# Stock Slurm 24.11 gets a job stuck in COMPLETING if it finished before a restart and is requeued after it.
requeue_a_job() {
  local states=(RUNNING SUSPENDED)
  [[ -n $restarted ]] || states+=(COMPLETED FAILED)
  ! pick_job "${states[@]}" || on_both scontrol requeue "$job"
}

give_a_command() {
  case $((RANDOM % 30)) in
    0 | 1 | 2) ! pick_job RUNNING || end_job ;;
    3) ! pick_job RUNNING PENDING SUSPENDED || on_both scancel "$job" ;;
    4) ! pick_job PENDING || on_both scontrol hold "$job" ;;
    5 | 6) ! pick_job PENDING || on_both scontrol release "$job" ;;
    7) requeue_a_job ;;
    8) ! pick_job RUNNING || on_both scontrol requeuehold "$job" ;;
    9 | 10) ! pick_job RUNNING || suspend_job ;;
    11 | 12) ! { pick_job SUSPENDED && nodes_are_free_for "$job"; } || on_both scontrol resume "$job" ;;
    13) ! pick_job RUNNING || tell_job scancel --full --signal=USR1 "$job" ;;
    14) ! { pick_job RUNNING && [[ $job != *_* ]]; } || tell_job scontrol notify "$job" "notice-$RANDOM" ;;
    15 | 16 | 17) change_a_job ;;
    18 | 19) change_a_node ;;
    20) change_a_partition ;;
    21) change_a_reservation ;;
    22) start_anew reconfigure ;;
    23) start_anew restart_controller ;;
    *) submit_something ;;
  esac
}

compare_with_stock() {
  # A login node's name may sort after those of the compute nodes. slurmdbd keeps one list of nodes for each second.
  await_next_second
  rename_login_node service1
  eventually mentions service1 sacctmgr -nP show event Event=Cluster format=ClusterNodes
  start_stock_cluster "${settings[@]}" --slurm SelectType=select/cons_tres
  RANDOM=${SEED:-$1} job='' limits=0 switches=0 restarted=''
  expect_the_same_state "the start"
  for _ in 1 2 3; do submit_something; done
  for ((count = 0; count < ${COMMANDS:-30}; count++)); do give_a_command; done

  # Pending jobs first, so that none of them starts meanwhile.
  on_both scancel --state=pending "--user=$CLUSTER_USER"
  on_both cancel_all
  wait_until 40 agree final_record || fail "the records differ:"$'\n'"$(diff stock.said ours.said || true)"
  expect_true "$(wc -l <ours.said) >= 3"
  stop_stock_cluster

  scontrol delete ReservationName=lent 2>/dev/null || true
  scontrol update "NodeName=$(sinfo -h -t drain,down -o %N)" State=RESUME 2>/dev/null || true
}

# Each of these seeds fails on release 0.2, for a different fault. Choose anew when the commands change.

# It gives a partition Nodes=ALL.
# minimal cluster: "${settings[@]}"
users_see_the_same_with_seed_7() { compare_with_stock 7; }

# It submits an array with a deadline, which backfill may start, and resumes one of its tasks.
# minimal cluster: "${settings[@]}"
users_see_the_same_with_seed_10() { compare_with_stock 10; }

# It changes a requeued job's features.
# minimal cluster: "${settings[@]}"
users_see_the_same_with_seed_18() { compare_with_stock 18; }
