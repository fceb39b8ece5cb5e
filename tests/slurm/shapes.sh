# shellcheck shell=bash disable=SC2016,SC2154,SC2034
# What a job asks for, and what aprun gets.

# layout SBATCH_OPTION...: what "aprun -B" starts, as "PEs x node:depth" for each node.
layout() {
  local job
  job=$(submit "$@" 'aprun -q -B sh -c "echo \$MOCK_ALPS_NID:\$ALPS_APP_DEPTH"')
  eventually is "$job" COMPLETED
  sort "$job.out" | uniq -c | awk '{ print $1 "x" $2 }' | xargs
}

# cluster: --nodes 4 --cray SubAllocate=yes --slurm SelectTypeParameters=CR_Memory
sub_allocate_reserves_just_what_the_job_asked_for() {
  expect_eq "$(layout -N2 --ntasks-per-node=3 -c 4)" "3x0:4 3x1:4"
  expect_eq "$(layout -N4 -n 5)" "2x0:1 1x1:1 1x2:1 1x3:1"
  expect_eq "$(layout -n 70)" "35x0:1 35x1:1"
  job=$(submit -n 2 --mem-per-cpu=500 'apstat -r; aprun -n 3 true; aprun -n 2 -m 501 true; aprun -n 2 -m 500 true')
  eventually is "$job" COMPLETED
  expect_has "$(xargs <"$job.out" -0)" "XT   2 2 1    500 conf"
  expect_eq "$(grep -c "claim exceeds reservation's" "$job.out")" 2
}

# cluster: --nodes 2 --mock --machine=xe6
whole_nodes_let_aprun_use_every_cpu() {
  expect_eq "$(layout -N2)" "32x0:1 32x1:1"
  expect_eq "$(layout -N2 --ntasks-per-node=4)" "4x0:8 4x1:8"
  expect_eq "$(layout -N1 -n 16 --threads-per-core=1)" "16x0:1"
  job=$(submit -n 4 'aprun -n 32 true')
  eventually is "$job" COMPLETED
}

# cluster: --mock --machine=xk7:1,xc40:1
unlike_nodes_and_gpus_are_reserved_each_in_their_own_shape() {
  expect_eq "$(layout -N2)" "16x0:1 64x1:1"
  job=$(submit --gres=gpu:1 'echo "<BasilRequest protocol=\"1.2\" method=\"QUERY\" type=\"INVENTORY\"/>" | apbasil')
  eventually is "$job" COMPLETED
  expect_has "$(<"$job.out")" '<AcceleratorAllocation reservation_id="2"/>'

  # A reconfigure makes the front end register again, with no GPU of its own.
  start_bystander --gres=gpu:1
  scontrol reconfigure
  eventually logged 'Relinquishing control to new slurmd'
  next=$(submit --gres=gpu:1 true)
  stays 2 is "$next" PENDING
  ! logged 'state to DOWN' || fail "a node was set DOWN"
}

# cluster: --nodes 4 --front-ends 2
array_tasks_each_get_a_reservation_on_several_front_ends() {
  submit --array=1-4 'echo "$BASIL_RESERVATION_ID $SLURMD_NODENAME" >>tasks; aprun sh -c "until [ -e go ]; do sleep 0.1; done"' >/dev/null
  eventually prints 4 stat_of applications
  expect_eq "$(cut -d' ' -f1 tasks | sort | xargs)" "1 2 3 4"
  expect_eq "$(squeue -h -O BatchHost: | sort -u | xargs)" "localhost login2"
  touch go
  eventually queue_is_empty
  expect_eq "$(squeue -h -t all -o %T | sort -u)" COMPLETED
}

# cluster: --nodes 2
a_heterogeneous_job_is_refused_with_a_reason() {
  printf '#!/bin/sh\ntouch ran\n' >script
  sbatch -N1 : -N1 script
  eventually queue_is_empty
  expect_has "$(squeue -h -t all -o %r)" "heterogeneous jobs are not supported"
  expect_eq "$(stat_of calls.RESERVE)" 0
}

# cluster: --nodes 2
a_node_that_a_job_gives_up_stays_held_until_the_job_ends() {
  job=$(start_job -N2 'aprun sleep 600')
  scontrol update JobId="$job" NumNodes=1
  expect_eq "$(job_field "$job" NumNodes)" 1
  next=$(submit true)
  stays 2 is "$next" PENDING
  scontrol reconfigure
  stays 2 is "$next" PENDING
  scancel "$job"
  eventually is "$next" COMPLETED
}

# cluster: --nodes 1 --mock --engine=3.1.0
an_old_engine_without_claims_still_works() {
  job=$(submit 'aprun true')
  eventually is "$job" COMPLETED
  expect_has "$(history_of "$job")" gone
}
