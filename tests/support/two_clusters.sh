# shellcheck shell=bash disable=SC2154,SC2016,SC2317
# A stock Slurm beside the story's own cluster, and the means to compare the two. Each side has its
# own working directory: stock/ and ours/.

# start_stock_cluster OPTION...: it ends with the story's cluster.
start_stock_cluster() {
  mkdir stock ours
  "$project_dir/scripts/cluster" --no-build --stock "$@" -- sh -c 'echo "$CLUSTER_DIR" >ready; exec sleep 900' &
  stock_cluster=$!
  patience=90 eventually test -s ready
  stock_dir=$(<ready)
}

stop_stock_cluster() {
  kill "$stock_cluster"
  wait "$stock_cluster" || true
}

# on stock|ours COMMAND...
on() (
  cd "$1" || exit
  if [[ $1 == stock ]]; then
    CLUSTER_DIR=$stock_dir SLURM_CONF=$stock_dir/slurm.conf launcher=env "${@:2}"
  else
    launcher='aprun -q' "${@:2}"
  fi
)

# Why a job waits for nodes depends on which scheduler looked at it last.
waiting_for_nodes='None|Priority|Resources|ReqNodeNotAvail[^|]*|Nodes required[^|]*'

# A job without nodes shows the counts from a scheduler's last try, or from its last run.
without_estimates() { awk -F'|' -v OFS='|' '$4 == "" { $5 = $6 = "-" } $4 == "None assigned" { $6 = $7 = "-" } 1'; }

# What users see now: the queue, the nodes, the reservations, and what the scripts have printed.
present_state() {
  squeue -hr -t all -S i -O 'JobArrayID:|,State:|,Reason:|,NodeList:|,NumNodes:|,NumCPUs:|,TimeLimit:|,Partition:|,Reservation:|,Feature:|,Name:|,RestartCnt:|,exit_code:' |
    sed -E "s/^([^|]*\|[^|]*)\|($waiting_for_nodes)\|/\1|-|/" | without_estimates
  sinfo -hN -o '%N|%P|%a|%l|%T|%C|%f|%E' | sed 's/|planned|/|idle|/; s/-|/|/' | sort
  scontrol -o show reservation | sed -E 's/ (Start|End)Time=[^ ]*//g'
  # Slurm's own notices have a time and a host in them.
  grep -oE '^(run [0-9]+|signalled)$|notice-[0-9]+' -- *.out /dev/null 2>/dev/null || true
}

# sacct sorts by the second of submission, which may differ. A job's runs keep their order.
by_job() { sort --stable -t'|' -k1,1V; }

# What stays on record. Of steps it has the batch step alone, and not its node.
final_record() {
  # By id, since sacct otherwise leaves out a job that was never eligible.
  sacct -nXDP -j "$(seq -s, 200)" -o JobID,State,ExitCode,NodeList,NNodes,AllocCPUS,AllocTRES,Timelimit,Partition,Reservation,JobName |
    without_estimates | by_job
  sacct -nDP -S 2000-01-01 -o JobID,State | sed -n '/\.batch|/p' | by_job
  sed -E 's/^(JobId=[0-9]+) .* (JobState=.*TimeLimit=[^ ]*) .* (NodeList=.* ProcCnt=[0-9]*) .*/\1 \2 \3/' "$CLUSTER_DIR/jobcomp.log" |
    sed 's/NodeList=(null) .*/NodeList=(null)/' | sort
}

# agree FUNCTION: it prints the same on both sides, into stock.said and ours.said.
agree() { on stock "$1" >stock.said && on ours "$1" >ours.said && [[ $(<stock.said) == "$(<ours.said)" ]]; }

# A job's reason follows the state of its partition only at the scheduler's next pass.
reasons_follow_partitions() {
  awk -F'|' 'NR == FNR { if (NF == 8) { sub(/\*$/, "", $2); state[$2] = $3 }; next }
    $2 == "PENDING" && ($3 == "PartitionDown" ? state[$8] != "down" : $3 == "-" && state[$8] == "down") { exit 1 }' stock.said stock.said
}

# The same goes for the end of a job that another depends on.
reasons_follow_dependencies() {
  local job state reason awaited
  while IFS='|' read -r job state reason _; do
    [[ $state == PENDING && $reason == Dependency ]] || continue
    awaited=$(on stock squeue -h -j "$job" -o %E)
    grep -qE "^${awaited//[^0-9_]/}\|(PENDING|RUNNING|SUSPENDED)\|" stock.said || return
  done <<<"$(<stock.said)"
}

# No job is on its way in or out, each resumed node has answered, and each running script has begun.
is_at_rest() {
  local job state runs
  agree present_state && [[ $(<stock.said) != *\|@(CONFIGURING|COMPLETING|BeginTime)\|* ]] || return
  [[ $(<stock.said) != *\|@(idle|reserved|allocated)\*\|* ]] || return
  reasons_follow_partitions && reasons_follow_dependencies || return
  while IFS='|' read -r job state _ _ _ _ _ _ _ _ _ runs _; do
    [[ $state != RUNNING ]] || grep -q "^$job.out:run $runs$" stock.said || return
  done <<<"$(<stock.said)"
}

has_scheduled_since() { [[ $(sdiag) =~ Last\ cycle\ when:[^\(]*\(([0-9]+)\) ]] && ((BASH_REMATCH[1] > $1)); }

# Waits until both sides show the same, and neither scheduler would start anything more.
expect_the_same_state() {
  local before side since
  while true; do
    wait_until 40 is_at_rest || fail "after: $1"$'\n'"$(diff stock.said ours.said || cat stock.said)"
    before=$(<stock.said) since=$EPOCHSECONDS
    # A pending job needs a scheduler's pass if a node is free, or if it has the constraint quad: Slurm
    # shows a cancelled job's constraint only once a scheduler has tried the job.
    [[ $before == *'|PENDING|-|'* && $before == *\|@(idle|reserved|maint|quad)\|* ]] || return 0
    # Backfill sleeps while nothing changes, so this is a change that no job can notice.
    for side in stock ours; do on $side scontrol update PartitionName=batch OverTimeLimit=0; done
    pause 1
    for side in stock ours; do on $side scontrol update PartitionName=batch OverTimeLimit=0; done
    # It records no pass if it finds no job to consider.
    for side in stock ours; do on $side wait_until 3 has_scheduled_since "$since" || true; done
    ! is_at_rest || [[ $(<stock.said) != "$before" ]] || return 0
  done
}

# tell_both COMMAND...: it must print the same, and exit the same.
tell_both() {
  local words=("$@")
  echo "${words[*]}" >&2
  answer() { "${words[@]}" 2>&1 || echo "exit $?"; }
  agree answer || fail "${words[*]}"$'\n'"$(diff stock.said ours.said || true)"
}

# on_both COMMAND...: it must also leave the same state.
on_both() {
  tell_both "$@"
  expect_the_same_state "$*"
}
