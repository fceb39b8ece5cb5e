# shellcheck shell=bash disable=SC2016,SC2154,SC2034
# Any part may die at any stage of a job.

# One job at each stage: running, ended but held by ALPS, in CONFIRM, and in RESERVE with its reply
# still on the way. Then a fifth that wants the held node.
stage_jobs() {
  start_bystander
  ended=$(start_job 'aprun sleep 600')
  held_node=$(job_field "$ended" NodeList)
  mock-alps fault add immortal --batch-id "$ended"
  scancel "$ended"
  eventually logged "\[$ended.batch\] .*done with step"
  waiting=$(submit -w "$held_node" 'aprun true')
  scontrol hold "$waiting"

  mock-alps fault add late-reply --method CONFIRM --seconds 12 --count 1
  confirming=$(submit 'aprun echo once')
  eventually has_had "$confirming" confirmed
  mock-alps fault add late-reply --method RESERVE --seconds 50 --count 1
  reserving=$(submit 'aprun echo once')
  eventually has_had "$reserving" reserved
  scontrol release "$waiting"
  await_saved_state "$reserving"
}

expect_every_stage_recovers() {
  for job in "$reserving" "$confirming"; do
    eventually is "$job" COMPLETED
    expect_eq "$(history_of "$job")" "reserved confirmed claimed claim-ended released gone"
  done
  is "$ended" COMPLETING
  is "$waiting" PENDING
  mock-alps fault clear
  eventually is "$waiting" COMPLETED
  is "$ended" CANCELLED
}

hand_back_to_the_primary() {
  local count_starts=(grep -c 'cray: ALPS lists' "$CLUSTER_DIR/slurmctld.log") starts
  starts=$("${count_starts[@]}" || true)
  cluster-daemon start slurmctld
  eventually prints $((starts + 1)) "${count_starts[@]}"
}

# cluster: --nodes 4 --cray StepdReleaseTimeout=1
a_reconfigure_at_every_stage_loses_nothing() {
  stage_jobs
  scontrol reconfigure
  expect_every_stage_recovers
}

# minimal cluster: --nodes 4 --cray StepdReleaseTimeout=1
a_killed_controller_at_every_stage_loses_nothing() {
  stage_jobs
  cluster-daemon kill slurmctld
  cluster-daemon start slurmctld
  expect_every_stage_recovers
}

# cluster: --nodes 4 --cray StepdReleaseTimeout=1 --backup --slurm SlurmctldTimeout=5
a_backup_takes_over_at_every_stage_and_hands_back() {
  stage_jobs
  expect_lacks "$(<"$CLUSTER_DIR/backup.log")" cray:
  cluster-daemon kill slurmctld
  eventually grep -q 'cray: ALPS lists' "$CLUSTER_DIR/backup.log"
  expect_every_stage_recovers
  hand_back_to_the_primary
  job=$(submit 'aprun true')
  eventually is "$job" COMPLETED
  expect_eq "$(history_of "$job")" "reserved confirmed claimed claim-ended released gone"
}

# cluster: --nodes 4 --cray StepdReleaseTimeout=1
a_killed_slurmd_at_every_stage_loses_nothing() {
  stage_jobs
  cluster-daemon kill slurmd
  cluster-daemon start slurmd
  patience=70 expect_every_stage_recovers
}

# A client that has connected and sends nothing. slurmctld waits for it before it shuts down.
delay_shutdown() {
  exec {client}<>"/dev/tcp/127.0.0.1/$(sed -n 's/^SlurmctldPort=//p' "$SLURM_CONF")"
  sleep "$1" &
  exec {client}>&-
}

# cluster: --nodes 1
a_reserve_that_is_answered_during_a_reconfigure_still_runs_its_script() {
  mock-alps fault add latency --method RESERVE --seconds 1.5 --count 1
  job=$(submit 'aprun -q echo ran')
  eventually has_at_least 1 calls.RESERVE
  delay_shutdown 3
  scontrol reconfigure
  eventually is "$job" COMPLETED
  expect_eq "$(<"$job.out")" ran
  expect_eq "$(stat_of calls.RESERVE)" 1
}

# cluster: --nodes 1
a_launch_that_waits_for_a_reconfiguring_slurmd_still_runs_its_script() {
  # slurmd reads no launch until this client has had its turn.
  slurmd=$(cluster-daemon pid slurmd)
  job=$(submit --hold 'aprun -q echo ran')
  exec {client}<>"/dev/tcp/127.0.0.1/$(sed -n 's/^SlurmdPort=//p' "$SLURM_CONF")"
  kill -HUP "$slurmd"
  scontrol release "$job"
  # Later releases go on reading meanwhile.
  if on_slurm 24.11; then
    eventually is "$job" RUNNING
    stays 6 is "$job" RUNNING
  fi
  exec {client}>&-
  eventually is "$job" COMPLETED
  expect_eq "$(<"$job.out")" ran
}

# cluster: --nodes 2 --login-nodes 1
a_job_that_ends_while_its_launch_is_in_doubt_is_killed_and_gets_its_epilog() {
  printf '#!/bin/sh\necho "$SLURM_JOB_ID" >>%s/epilogs\n' "$PWD" >epilog
  chmod +x epilog
  echo "Epilog=$PWD/epilog" >>"$SLURM_CONF"
  scontrol reconfigure
  cancelled=$(submit 'echo $$ >pid; exec sleep 600')
  finished=$(submit 'touch waiting; until [ -e go ]; do sleep 0.1; done')
  eventually test -s pid -a -e waiting
  restart_with_launches_in_doubt
  eventually is "$cancelled" CONFIGURING
  scancel "$cancelled"
  touch go
  eventually prints 0 stat_of reservations
  stays 1 is "$cancelled" COMPLETING
  is "$finished" COMPLETING
  end_doubt
  eventually is "$cancelled" CANCELLED
  eventually is "$finished" COMPLETED
  [[ ! -e /proc/$(<pid) ]] || fail "the cancelled script still runs"
  expect_eq "$(sort -n epilogs | xargs)" "$cancelled $finished"
}

# cluster: --nodes 1 --login-nodes 1
a_job_whose_launch_is_in_doubt_says_so_and_can_be_suspended_afterwards() {
  job=$(start_job 'aprun sleep 600')
  restart_with_launches_in_doubt
  eventually is "$job" CONFIGURING
  expect_has "$(salps status "$job")" "asking the login node"
  expect_failure 1 "try again later" scontrol suspend "$job"
  end_doubt
  eventually is "$job" RUNNING
  scontrol suspend "$job"
  eventually has_had "$job" suspended
  scontrol resume "$job"
  expect_eq "$(history_of "$job") $(job_field "$job" RestartCnt)" "reserved confirmed claimed suspended resumed 0"
}

# cluster: --nodes 24 --requeue-delay 5
every_script_runs_once_through_a_storm_of_reconfigures() {
  for _ in {1..12}; do
    for _ in {1..4}; do submit 'aprun -q true && echo $SLURM_JOB_ID >>ran' >>submitted; done
    scontrol reconfigure
  done
  patience=90 eventually queue_is_empty
  expect_eq "$(sort -n ran)" "$(<submitted)"
}

# With slurmdbd, Slurm 24.11.5 can crash here, also without our plugins. See docs/operations.md.
# minimal cluster: --nodes 2
jobs_start_and_end_after_a_reconfigure_that_has_failed() {
  ending=$(start_job 'aprun sleep 600')
  cp "$SLURM_CONF" good
  echo 'PartitionName=broken Nodes=nowhere' >>"$SLURM_CONF"
  ! scontrol reconfigure || fail "the reconfigure worked"
  cp good "$SLURM_CONF"
  scancel "$ending"
  eventually is "$ending" CANCELLED
  expect_eq "$(output_of 'aprun -q echo ran')" ran
}

# cluster: --nodes 1 --backup --slurm SlurmctldTimeout=5
a_backup_that_has_handed_back_leaves_alps_alone() {
  cluster-daemon stop slurmctld
  eventually grep -q 'cray: ALPS lists' "$CLUSTER_DIR/backup.log"
  mock-alps fault add transient --method RESERVE
  job=$(submit 'aprun -q echo ran')
  eventually has_at_least 1 calls.RESERVE
  hand_back_to_the_primary
  # With the primary stopped, any call is the backup's. It takes over again only after 5 s.
  kill -STOP "$(cluster-daemon pid slurmctld)"
  mock-alps fault clear
  stays 3 prints 0 stat_of reservations
  kill -CONT "$(cluster-daemon pid slurmctld)"
  eventually is "$job" COMPLETED
  expect_eq "$(history_of "$job")" "reserved confirmed claimed claim-ended released gone"
}

# cluster: --nodes 1 --accounting
with_slurmdbd_a_job_still_ends_after_a_reconfigure() {
  job=$(start_job 'aprun sh -c "until [ -e go ]; do sleep 0.1; done"')
  scontrol reconfigure
  touch go
  patience=4 eventually is "$job" COMPLETED
}

# cluster: --nodes 2 --requeue-delay 5
a_controller_killed_before_it_saved_a_start_leaks_nothing() {
  start_bystander
  job=$(submit --hold 'aprun sleep 600')
  await_saved_state "$job"
  cp "$CLUSTER_DIR/state/job_state" old_state
  scontrol release "$job"
  eventually has_claim "$job"
  cluster-daemon kill slurmctld
  cp old_state "$CLUSTER_DIR/state/job_state"
  cluster-daemon start slurmctld
  eventually has_had "$job" released
  logged "job $job: releasing reservation 2"
  next=$(submit true)
  eventually is "$next" COMPLETED
}

# cluster: --nodes 2 --requeue-delay 5
a_controller_killed_before_it_saved_a_launch_does_not_launch_again() {
  start_bystander
  mock-alps fault add latency --method RESERVE --seconds 7 --count 1
  job=$(submit 'aprun sleep 600')
  eventually is "$job" CONFIGURING
  await_saved_state "$job"
  cp "$CLUSTER_DIR/state/job_state" old_state
  eventually has_claim "$job"
  cluster-daemon kill slurmctld
  cp old_state "$CLUSTER_DIR/state/job_state"
  cluster-daemon start slurmctld
  eventually logged "job $job: adopting reservation 2"
  eventually is "$job" RUNNING
  stays 3 is "$job" RUNNING
  expect_eq "$(history_of "$job")" "reserved confirmed claimed"
}

# cluster: --nodes 2 --slurm KillWait=1
the_controller_releases_and_kills_for_a_killed_stepd() {
  start_bystander
  job=$(start_job 'aprun sleep 600')
  kill -KILL "$(stepd_of "$job")"
  scancel "$job"
  patience=5 eventually has_had "$job" released
  patience=31 eventually is "$job" CANCELLED
  expect_eq "$(stat_of apkill)" 1
}

# cluster: --nodes 2 --requeue-delay 5 --slurm ReturnToService=0
a_login_node_that_is_set_down_leaks_no_reservation() {
  job=$(start_job --no-requeue 'aprun sleep 600')
  scontrol update NodeName="$CLUSTER_LOGIN_NODE" State=DOWN Reason=test
  eventually has_had "$job" gone
  eventually is "$job" NODE_FAIL
  scontrol update NodeName="$CLUSTER_LOGIN_NODE" State=RESUME
}

# cluster: --nodes 5 --login-nodes 2 --slurm ReturnToService=0
a_lost_login_node_frees_the_nodes_of_all_its_jobs_and_of_no_other() {
  scontrol update NodeName="$CLUSTER_LOGIN_NODE" State=DRAIN Reason=test
  start_bystander -w nid00002
  scontrol update NodeName="$CLUSTER_LOGIN_NODE" State=RESUME
  scontrol update NodeName=login2 State=DRAIN Reason=test
  lost=()
  for nodes in 0-1 3 4; do lost+=("$(start_job --no-requeue -w "nid0000[$nodes]" 'aprun sleep 600')"); done
  scontrol suspend "${lost[2]}"
  eventually has_had "${lost[2]}" suspended
  scontrol update NodeName=login2 State=RESUME
  scontrol update NodeName="$CLUSTER_LOGIN_NODE" State=DOWN Reason=test
  for job in "${lost[@]}"; do patience=60 eventually is "$job" NODE_FAIL; done
  eventually prints 'nid[00000-00001,00003-00004]' sinfo -h -t idle -o %N
  node_is nid00002 allocated
  expect_eq "$(output_of -N4 'aprun -q -n4 -N1 echo ran')" "ran ran ran ran"
  scontrol update NodeName="$CLUSTER_LOGIN_NODE" State=RESUME
}

# cluster: --nodes 3
slurm_answers_through_an_alps_outage_and_jobs_say_why_they_wait() {
  start_bystander
  ending=$(start_job 'aprun sleep 600')
  mock-alps fault add outage
  scancel "$ending"
  cluster-daemon stop slurmctld
  cluster-daemon start slurmctld
  job=$(submit 'aprun true')
  eventually mentions "ALPS gives no inventory" job_field "$job" Reason
  is "$job" PENDING
  is "$ending" COMPLETING
  mock-alps fault clear
  eventually is "$job" COMPLETED
  eventually is "$ending" CANCELLED
}

jobs_blaming_alps() { squeue -h -t pending -o %r | grep -c ALPS; }

# More jobs than slurmctld changes under one hold of its locks.
# cluster: --nodes 1
each_of_many_waiting_jobs_says_that_alps_is_down_until_it_is_back() {
  start_bystander
  for _ in {1..120}; do submit true >/dev/null; done
  mock-alps fault add outage
  scontrol reconfigure
  eventually prints 120 jobs_blaming_alps
  mock-alps fault clear
  eventually prints 0 jobs_blaming_alps
}

# cluster: --nodes 2
an_alps_that_restarts_and_reuses_ids_never_costs_the_new_holder() {
  old=$(submit 'until [ -e go ]; do sleep 0.1; done')
  eventually has_had "$old" confirmed
  mock-alps restart --forget --downtime 1
  start_bystander
  expect_eq "$(reservation_of "$bystander")" 1
  expect_has "$(salps status "$old")" "no longer lists reservation 1"
  touch go
  eventually is "$old" COMPLETED
}

# cluster: --nodes 2 --cleanup-delay 1
a_changed_cray_conf_takes_effect_on_reconfigure() {
  reconfigure_with SubAllocate=yes
  job=$(submit -n 3 'aprun -n 4 true')
  eventually is "$job" FAILED
  expect_has "$(<"$job.out")" "claim exceeds"
}

# cluster: --nodes 3 --cleanup-delay 1
a_broken_cray_conf_starts_no_job_and_costs_running_ones_nothing() {
  start_bystander
  running=$(start_job 'aprun sh -c "until [ -e go ]; do sleep 0.1; done"; aprun true')
  cp "$CLUSTER_DIR/cray.conf" good
  reconfigure_with ReleseTimeout=5
  job=$(submit true)
  eventually mentions "did you mean ReleaseTimeout" job_field "$job" Reason
  logged "error: cray: .*cray.conf:[0-9]*: unknown key 'ReleseTimeout'"
  touch go
  eventually is "$running" COMPLETED
  is "$job" PENDING
  cp good "$CLUSTER_DIR/cray.conf"
  scontrol reconfigure
  eventually is "$job" COMPLETED
}

# cluster: --nodes 1
a_half_configured_installation_says_so_and_runs_no_job() {
  mv "$CLUSTER_DIR/plugstack.conf" .
  scontrol reconfigure
  job=$(submit 'touch ran')
  eventually mentions "required spank_cray.so" job_field "$job" Reason
  mv plugstack.conf "$CLUSTER_DIR"

  cp "$SLURM_CONF" good
  sed -i '/^PrEpPlugins/d' "$SLURM_CONF"
  scontrol reconfigure
  eventually mentions "must include prep/cray" job_field "$job" Reason
  [[ ! -e ran ]] || fail "a job ran"

  cluster-daemon stop slurmctld
  sed 's,select/cray,select/linear,' good >"$SLURM_CONF"
  cluster-daemon start slurmctld
  eventually logged "SelectType is not select/cray"
  eventually logged "job $job: the job has no reservation"
  [[ ! -e ran ]] || fail "a job ran without a reservation"
  scancel "$job"
  eventually queue_is_empty
  cluster-daemon stop slurmctld
  cat good >"$SLURM_CONF"
  rm "$CLUSTER_DIR"/state/{last_config_lite,job_state,clustername}*
  cluster-daemon start slurmctld
}

# plain:
an_internal_error_in_the_backups_log_fails_a_story() {
  # shellcheck source=tests/support/inner_story.sh
  . "$project_dir/tests/support/inner_story.sh"
  expect_failure 1 "got 'cray: internal error'" \
    inner_story 'minimal cluster: --nodes 1' 'echo "cray: internal error" >>"$CLUSTER_DIR/backup.log"'
}
