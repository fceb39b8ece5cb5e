# shellcheck shell=bash disable=SC2016,SC2154,SC2034,SC2317
# Jobs and their login nodes. These lean on details of Slurm, so run them on each new release of it.

until_go='aprun -n 1 sh -c "until [ -e go ]; do sleep 0.2; done"'
hosts_of_jobs() { squeue -h -t running -o %B | sort | xargs; }
job_counts() { job_field "$1" NodeList && job_field "$1" NumNodes && job_field "$1" NumCPUs; }
kill_script_of() {
  local stepd
  stepd=$(stepd_of "$1")
  # shellcheck disable=SC2046  # one word for each process
  kill -KILL "$stepd" $(pgrep -s "$(ps -o sid= -p "$stepd" | xargs)")
}
# Makes Slurm check the jobs that this login node reports.
register() {
  local before
  started() { scontrol show node "$1" | sed -n 's/.*SlurmdStartTime=//p'; }
  before=$(started "$1")
  has_registered() { [[ $(started "$1") != @("$before"|None|) ]]; }
  cluster-daemon stop slurmd "$1"
  await_next_second # Start times are whole seconds.
  cluster-daemon start slurmd "$1"
  eventually has_registered "$1"
}

# cluster: --login-nodes 2 --nodes 3 --accounting --slurm AccountingStorageEnforce=limits
users_see_and_are_charged_for_compute_nodes_only() {
  expect_eq "$(sinfo -h -o '%P %D %N %C')" "batch* 3 nid[00000-00002] 0/192/0/192"
  sacctmgr -i modify qos normal set MaxTRESPerJob=node=2,cpu=128
  job=$(start_job -N2 -n2 'echo $SLURM_JOB_NODELIST $SLURM_JOB_NUM_NODES $SLURM_JOB_CPUS_PER_NODE; '"$until_go")
  expect_eq "$(job_counts "$job" | xargs)" "nid[00000-00001] 2 128"
  restart_controller
  expect_eq "$(job_counts "$job" | xargs)" "nid[00000-00001] 2 128"
  touch go
  eventually is "$job" COMPLETED
  expect_eq "$(head -n 1 "$job.out")" "nid[00000-00001] 2 64(x2)"
  eventually prints "nid[00000-00001]|2|128" sacct -nXP -j "$job" -o NodeList,NNodes,AllocCPUS
  expect_has "$(sacct -nXP -j "$job" -o AllocTRES)" node=2
  expect_failure 1 "" sbatch -w login1 --wrap true
}

# cluster: --login-nodes 3 --nodes 8
jobs_spread_over_the_login_nodes_that_are_up_and_say_so_when_none_is() {
  for _ in 1 2 3; do start_job "$until_go" >/dev/null; done
  expect_eq "$(hosts_of_jobs)" "login1 login2 login3"
  scontrol update NodeName=login1 State=DRAIN Reason=test
  for _ in 1 2; do start_job "$until_go" >/dev/null; done
  expect_eq "$(hosts_of_jobs)" "login1 login2 login2 login3 login3"
  scontrol reconfigure
  eventually mentions "ALLOCATED+DRAIN" scontrol show node login1
  expect_has "$(scontrol show node login1)" Reason=test

  scontrol update NodeName=login[2-3] State=DRAIN Reason=test
  waiting=$(submit true)
  eventually mentions "no login node is up" squeue -h -j "$waiting" -o %r
  touch go
  eventually mentions "IDLE+DRAIN" scontrol show node login1
  is "$waiting" PENDING
  scontrol update NodeName=login[1-3] State=RESUME
  eventually is "$waiting" COMPLETED
}

# cluster: --login-nodes 2 --nodes 5 --requeue-delay 5 --slurm ReturnToService=0 --slurm SlurmdTimeout=15
a_login_node_that_dies_fails_or_requeues_its_jobs_even_under_no_kill() {
  scontrol update NodeName=login2 State=DRAIN Reason=test
  requeued=$(start_job "$until_go")
  failed=$(start_job --no-requeue "$until_go")
  unkillable=$(start_job -N2 --no-kill --no-requeue "$until_go")
  scontrol update NodeName=login2 State=RESUME
  cluster-daemon kill slurmd login1
  for job in "$requeued" "$failed" "$unkillable"; do kill_script_of "$job"; done
  patience=60 eventually is "$failed" NODE_FAIL
  eventually is "$unkillable" NODE_FAIL
  eventually prints "RUNNING login2" squeue -h -j "$requeued" -o '%T %B'
  eventually prints 1 stat_of reservations
  cluster-daemon start slurmd login1
  scontrol update NodeName=login1 State=RESUME
}

# cluster: --login-nodes 2 --nodes 2 --requeue-delay 5 --slurm ReturnToService=0
so_does_one_that_is_down_or_gone_as_slurmctld_starts() {
  first=$(start_job --no-requeue "$until_go")
  second=$(start_job "$until_go")
  expect_eq "$(job_field "$first" BatchHost) $(job_field "$second" BatchHost)" "login1 login2"
  cluster-daemon stop slurmctld
  cluster-daemon kill slurmd login2
  kill_script_of "$second"
  cp "$SLURM_CONF" whole.conf
  sed -i '/^NodeName=login1 /s/$/ State=DOWN/; /^NodeName=login2 /d' "$SLURM_CONF"
  cluster-daemon start slurmctld
  eventually is "$first" NODE_FAIL
  eventually is "$second" PENDING
  eventually prints 0 stat_of reservations
  eventually prints idle sinfo -h -o %T
  cat whole.conf >"$SLURM_CONF"
  restart_controller
  cluster-daemon start slurmd login2
  eventually prints "RUNNING login2" squeue -h -j "$second" -o '%T %B'
}

# Slurm's check for lost scripts waits for BatchStartTimeout and MessageTimeout.
# cluster: --login-nodes 1 --nodes 2 --slurm BatchStartTimeout=1 --slurm MessageTimeout=3
a_login_node_may_have_any_name() {
  rename_login_node service00001
  job=$(start_job -N2 -n2 --mem=1000 'echo $SLURM_MEM_PER_NODE $SLURMD_NODENAME; '"$until_go")
  expect_eq "$(head -n 1 "$job.out")" "1000 service00001"
  await_saved_state "$job"
  stays 5 is "$job" RUNNING
  restart_controller
  stays 5 is "$job" RUNNING
  register service00001
  scontrol notify "$job" hello
  eventually grep -q hello "$job.out"
  stays 1 is "$job" RUNNING
  touch go
  eventually is "$job" COMPLETED
  expect_eq "$(job_field "$job" RestartCnt)" 0
}

# cluster: --login-nodes 1 --nodes 1
signals_suspension_and_the_kill_reach_the_login_node_also_after_a_restart() {
  job=$(submit 'trap "echo got it" USR1; echo $$ >pid; '"$idle_loop")
  eventually test -s pid
  eventually launch_is_settled "$job"
  restart_controller
  scancel -f -s USR1 "$job"
  eventually grep -q "got it" "$job.out"
  scontrol suspend "$job"
  eventually prints T process_state "$(<pid)"
  restart_controller
  scontrol resume "$job"
  errors=$(errors_logged)
  scancel "$job"
  eventually is_dead "$(<pid)"
  eventually is "$job" CANCELLED
  eventually mentions "State=IDLE " scontrol show node login1
  # The one error is the step daemon's notice of the cancel.
  expect_true "$(errors_logged) <= $errors + 1"
}

# cluster: --login-nodes 1 --nodes 3 --slurm SchedulerParameters=batch_sched_delay=0
a_job_that_loses_a_compute_node_keeps_its_login_node_and_none_shrinks() {
  job=$(start_job -N3 --no-kill "$until_go; sleep 600")
  expect_failure 1 "" scontrol update JobId="$job" NumNodes=2
  mock-alps node 1 down
  scontrol update NodeName=nid00001 State=DOWN Reason=test
  expect_eq "$(job_counts "$job" | xargs)" "nid[00000,00002] 2 128"
  register login1
  stays 1 is "$job" RUNNING
  scancel "$job"
  eventually is "$job" CANCELLED
  mock-alps node 1 up
  scontrol update NodeName=nid00001 State=RESUME
}

# cluster: --login-nodes 1 --nodes 120 --slurm SlurmdTimeout=12
compute_nodes_stay_up_and_quiet_without_a_slurmd() {
  expect_eq "$(output_of 'aprun -q echo ran')" ran
  errors=$(errors_logged)
  stays 20 prints "120 idle" sinfo -h -o '%D %T'
  expect_eq "$(errors_logged)" "$errors"
  scontrol update NodeName=nid00007 State=DOWN Reason=test
  stays 3 node_is nid00007 down
  scontrol update NodeName=nid00007 State=RESUME
  eventually node_is nid00007 idle
  expect_eq "$(output_of -w nid00007 'aprun -q printenv MOCK_ALPS_NID')" 7
}

# cluster: --login-nodes 1 --nodes 1
a_jobs_nodes_wait_for_its_epilog_on_the_login_node() {
  printf '#!/bin/sh\ntouch %s/begun\nuntil [ -e %s/go ]; do sleep 0.1; done\n' "$PWD" "$PWD" | install -m 755 /dev/stdin epilog
  sed -i '/^Epilog=/d' "$SLURM_CONF"
  echo "Epilog=$PWD/epilog" >>"$SLURM_CONF"
  restart_controller
  register login1
  first=$(submit 'aprun true')
  second=$(submit 'aprun true')
  eventually test -e begun
  eventually has_had "$first" gone
  stays 3 is "$second" PENDING
  touch go
  eventually is "$second" COMPLETED
}

# cluster: --login-nodes 1 --nodes 1
prolog_flags_that_would_drain_a_login_node_stop_all_jobs_by_name() {
  cp "$SLURM_CONF" plain.conf
  echo PrologFlags=Contain >>"$SLURM_CONF"
  expect_has "$(salps check || true)" "PrologFlags=Alloc,Contain is refused"
  restart_controller
  job=$(submit 'aprun true')
  eventually mentions "PrologFlags=Alloc,Contain is refused" squeue -h -j "$job" -o %r
  cat plain.conf >"$SLURM_CONF"
  restart_controller
  eventually is "$job" COMPLETED
}

# cluster: --login-nodes 1 --nodes 2
salps_prints_and_requires_the_login_nodes_line() {
  expect_has "$(salps nodes)" " NodeAddr=127.0.0.1"
  expect_eq "$(SLURM_CONF=/nonexistent salps nodes --conf "$CLUSTER_DIR/cray.conf" --login-nodes 'login[1-2]')" \
    "NodeName=login[1-2] Features=aprun"$'\n'"$(salps nodes)"
  sed 's/ Features=aprun//' "$SLURM_CONF" >"$CLUSTER_DIR/other.conf"
  expect_has "$(SLURM_CONF=$CLUSTER_DIR/other.conf salps check || true)" "no node has the feature aprun"
}

# cluster: --login-nodes 2 --nodes 2
no_job_goes_to_a_login_node_that_is_reserved_for_others_or_will_be_before_it_ends() {
  host_of() { output_of "$@" 'echo $SLURMD_NODENAME'; }
  reserve() { scontrol create reservation "ReservationName=$1" "Nodes=$2" "Users=$CLUSTER_USER" Duration=60 "${@:3}"; }
  reserve service login1 StartTime=now+30minutes Flags=MAINT
  expect_eq "$(host_of -t 5) $(host_of -t 40)" "login1 login2"

  reserve lent login2,nid00000 StartTime=now
  waiting=$(submit -t 40 true)
  eventually mentions "each login node that is up is reserved" job_field "$waiting" Reason
  expect_eq "$(host_of -t 40 --reservation=lent)" login2
  is "$waiting" PENDING
  scontrol delete ReservationName=service
  eventually is "$waiting" COMPLETED
  scontrol delete ReservationName=lent

  # Neither a reservation of the whole machine nor -w hides the login nodes that are free.
  reserve later login1 StartTime=now+30minutes
  reserve whole ALL StartTime=now Flags=MAINT
  expect_has "$(host_of -t 5 --reservation=whole -w nid00001)" login
  for name in later whole; do scontrol delete ReservationName=$name; done
}

# cluster: --login-nodes 2 --nodes 2
all_nodes_means_the_compute_nodes_for_scontrol_too() {
  nodes_of() { sinfo -h -p "$1" -o %N; }
  reserved() { scontrol show reservation whole | grep -oE '(Nodes|NodeCnt|CoreCnt|Flags|TRES)=[^ ]*' | xargs; }
  scontrol create PartitionName=all Nodes=ALL
  scontrol update PartitionName=batch Nodes=ALL
  expect_eq "$(nodes_of all) $(nodes_of batch)" "nid[00000-00001] nid[00000-00001]"
  expect_has "$(scontrol show partition all)" "TotalCPUs=128 TotalNodes=2 "
  scontrol update PartitionName=all Nodes=login1,nid00001
  eventually prints nid00001 nodes_of all

  scontrol create reservation ReservationName=whole Nodes=ALL "Users=$CLUSTER_USER" StartTime=now Duration=60 Flags=MAINT
  whole="Nodes=nid[00000-00001] NodeCnt=2 CoreCnt=64 Flags=MAINT,SPEC_NODES,ALL_NODES TRES=cpu=128"
  eventually prints "$whole" reserved
  scontrol reconfigure
  expect_eq "$(reserved)" "$whole"
  scontrol delete ReservationName=whole
}

# cluster: --nodes 2
a_future_node_gets_no_job_until_it_is_resumed() {
  line=$(grep '^NodeName=nid' "$SLURM_CONF")
  sed -i 's/^NodeName=nid\[00000-00001\]/NodeName=nid00000/' "$SLURM_CONF"
  echo "${line/nid\[00000-00001\]/nid00001} State=FUTURE" >>"$SLURM_CONF"
  # Slurm 26.05 keeps the saved state of a node that it knows already.
  on_slurm 24.11 || scontrol update NodeName=nid00001 State=FUTURE
  for again in 'scontrol reconfigure' restart_controller; do
    $again
    expect_eq "$(sinfo -h -o %N)" nid00000
  done
  job=$(submit -N2 'aprun -q -n2 -N1 echo ran')
  stays 4 is "$job" PENDING
  scontrol update NodeName=nid00001 State=RESUME
  eventually is "$job" COMPLETED
}

# minimal cluster: --nodes 2
reboot_is_refused_by_name_also_without_our_filter() {
  start_bystander
  expect_failure 1 "--reboot is refused" sbatch --reboot --wrap true
  ((EUID == 0)) || return 0
  mkdir bare
  grep -v '^CliFilterPlugins' "$SLURM_CONF" >bare/slurm.conf
  job=$(SLURM_CONF=$PWD/bare/slurm.conf submit --reboot 'touch ran')
  eventually is "$job" CANCELLED
  expect_has "$(job_field "$job" Reason)" "--reboot is refused"
  expect_eq "$(history_of "$job")" ""
}

# cluster: --accounting --login-nodes 2 --nodes 3 --requeue-delay 5 --slurm ReturnToService=0
a_suspended_job_that_loses_its_login_node_is_not_charged_for_its_suspension() {
  set_down=$(start_job "$until_go")
  removed=$(start_job "$until_go")
  scontrol suspend "$set_down,$removed"
  declare -A ran
  for job in "$set_down" "$removed"; do ran[$job]=$((EPOCHSECONDS - $(SLURM_TIME_FORMAT=%s job_field "$job" StartTime))); done
  stays 8 is "$removed" SUSPENDED
  cluster-daemon stop slurmctld
  cluster-daemon kill slurmd login2
  kill_script_of "$removed"
  cp "$SLURM_CONF" whole.conf
  sed -i '/^NodeName=login1 /s/$/ State=DOWN/; /^NodeName=login2 /d' "$SLURM_CONF"
  cluster-daemon start slurmctld
  first_run() { sacct -nXDP -j "$1" -o "$2" | sed -n 1p; }
  for job in "$set_down" "$removed"; do
    eventually prints NODE_FAIL first_run "$job" State
    expect_true "$(first_run "$job" ElapsedRaw) <= ${ran[$job]} + 2"
  done
  scontrol update NodeName=login1 State=RESUME
}

# cluster: --login-nodes 1 --nodes 1 --slurm ReturnToService=0
a_login_node_that_is_down_for_a_moment_loses_its_jobs() {
  job=$(start_job --no-requeue "$until_go")
  printf '%s\n' 'update NodeName=login1 State=DOWN Reason=test' 'update NodeName=login1 State=RESUME' | scontrol >/dev/null
  eventually is "$job" NODE_FAIL
  expect_has "$(grep "^JobId=$job " "$CLUSTER_DIR/jobcomp.log")" "NodeList=nid00000 NodeCnt=1 ProcCnt=64"
}

# With a Prolog, a script gets much longer to show.
# minimal cluster: --nodes 1 --slurm BatchStartTimeout=1 --slurm MessageTimeout=3 --requeue-delay 5
a_script_that_is_missing_from_its_login_node_is_run_again() {
  job=$(start_job "$until_go")
  await_saved_state "$job"
  cluster-daemon stop slurmd
  kill_script_of "$job"
  restart_controller
  stays 6 is "$job" RUNNING
  cluster-daemon start slurmd
  eventually logged "job $job: its script is missing"
  eventually prints "RUNNING 1" job_field "$job" State:\ ,RestartCnt
}

# cluster: --login-nodes 2 --nodes 3 --slurm KillWait=2 --requeue-delay 5
a_node_comes_free_when_a_killed_controller_had_not_saved_its_jobs_end() {
  printf '#!/bin/sh\ntouch %s/begun\nuntil [ -e %s/go ]; do /bin/sleep 0.1; done\n' "$PWD" "$PWD" | install -m 755 /dev/stdin "$CLUSTER_DIR/epilog"
  sed -i -e "1a Epilog=$CLUSTER_DIR/epilog" -e '/^Epilog=/d' "$SLURM_CONF"
  restart_controller
  for name in login1 login2; do register "$name"; done
  job=$(start_job 'aprun sleep 600')
  await_saved_state "$job"
  cp "$CLUSTER_DIR/state/job_state" old_state
  scancel "$job"
  eventually test -e begun
  cluster-daemon kill slurmctld
  cp old_state "$CLUSTER_DIR/state/job_state"
  cluster-daemon start slurmctld
  touch go
  eventually prints 0 stat_of reservations
  stays 2 is "$job" RUNNING
  scancel "$job"
  expect_eq "$(output_of -N3 'aprun -q -n3 -N1 echo ran')" "ran ran ran"
}

# cluster: --login-nodes 1 --nodes 4 --mock --machine=xc40:3,knl:1 --slurm AllowSpecResourcesUsage=YES
a_deadline_a_core_spec_and_a_requeued_jobs_features_work_as_without_a_login_node() {
  special=$(start_job -t 600 --core-spec=1 "$until_go")
  wide=$(submit -N4 -t 10 true) # Only backfill gets past this one.
  other=$(submit -H -t 120 "$until_go") hurried=$(submit -H -t 120 --deadline now+1days "$until_go")
  scontrol release "$other,$hurried"
  eventually is "$hurried" RUNNING
  expect_eq "$(job_field "$hurried" TimeLimit)" 2:00:00
  scancel "$wide"

  scontrol suspend "$special"
  scontrol resume "$special"
  is "$special" RUNNING
  scontrol requeuehold "$other"
  eventually is "$other" PENDING
  scontrol update JobId="$other" Features=quad
}

# cluster: --login-nodes 2 --nodes 40
messages_reach_the_right_login_node_and_log_no_error() {
  script='trap "echo got it" USR1; echo $$ >pid.$SLURM_JOB_ID; '"$idle_loop"
  submit true >/dev/null
  eventually queue_is_empty
  errors=$(errors_logged)
  first=$(submit -N20 -t 5 --signal=USR2@290 "$script")
  eventually test -s "pid.$first"
  second=$(submit -N20 "$script")
  eventually test -s "pid.$second"
  expect_eq "$(hosts_of_jobs)" "login1 login2"
  for job in "$first" "$second"; do eventually launch_is_settled "$job"; done

  scancel --full --signal=USR1 --user "$CLUSTER_USER"
  for job in "$first" "$second"; do eventually grep -q "got it" "$job.out"; done
  scancel --ctld --full --signal=USR1 "$second"
  eventually prints 2 grep -c "got it" "$second.out"
  scancel --signal=STOP "$second"
  eventually is "$second" STOPPED
  scancel --signal=CONT "$second"
  eventually is "$second" RUNNING
  scontrol suspend "$second"
  eventually prints T process_state "$(<"pid.$second")"
  scontrol resume "$second"
  eventually prints S process_state "$(<"pid.$second")"
  eventually mentions signalled job_field "$first" system_comment
  scontrol reconfigure
  eventually prints 2 eval 'daemon_logs | grep -c "Relinquishing control to new slurmd "'
  stays 4 prints "$errors" errors_logged
}

# cluster: --login-nodes 1 --nodes 2
a_signal_reaches_an_arrays_tasks_by_any_of_their_names() {
  array=$(submit --array=1-2 'trap "echo >>got.$SLURM_ARRAY_TASK_ID" USR1; touch got.$SLURM_ARRAY_TASK_ID; '"$idle_loop")
  eventually test -e got.1 -a -e got.2
  counts() { echo "$(wc -l <got.1) $(wc -l <got.2)"; }
  for name_and_counts in "${array}_2:0 1" "$array:1 2" "${array}_[1-2]:2 3"; do
    # Long enough for the last signal's route to be gone.
    stays 4 is "${array}_1" RUNNING
    scancel --full --signal=USR1 "${name_and_counts%:*}"
    eventually prints "${name_and_counts#*:}" counts
  done
}

# The first job's nodes are done before its login node, and the second's after.
# minimal cluster: --nodes 2 --requeue-delay 5 --slurm KillWait=8 --cray ImprovedRelease=no
a_job_that_is_requeued_while_it_completes_runs_again() {
  script='[ -z "$SLURM_RESTART_COUNT" ] || exit 0; trap "" TERM; aprun sleep 600; sleep 600'
  early=$(start_job "$script") late=$(start_job "$script")
  mock-alps fault add immortal --batch-id "$late"
  scancel "$early" "$late"
  eventually has_had "$early" gone
  eventually prints login1 job_field "$early" NodeList
  scontrol requeue "$early,$late"
  eventually logged "\[$late.batch\] .*done with step"
  mock-alps fault clear
  for job in "$early" "$late"; do eventually is "$job" COMPLETED; done
  eventually mentions "State=IDLE " scontrol show node login1
  expect_not_logged underflow
}
