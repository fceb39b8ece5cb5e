# shellcheck shell=bash disable=SC2016,SC2154,SC2034
# srun, which runs aprun.

# cluster: --nodes 4
srun_lays_tasks_out_as_slurm_would() {
  where='sh -c "echo \$SLURM_PROCID:\$SLURM_LOCALID:\$SLURM_NODEID:\$MOCK_ALPS_NID:\$ALPS_APP_DEPTH" | sort'
  expect_eq "$(output_of -N2 --ntasks-per-node=2 -c3 "srun $where")" "0:0:0:0:3 1:1:0:0:3 2:0:1:1:3 3:1:1:1:3"
  expect_eq "$(output_of -N3 -n4 "srun $where")" "0:0:0:0:1 1:1:0:0:1 2:0:1:1:1 3:0:2:2:1"
  expect_eq "$(output_of -N2 "srun $where; srun -w nid00001 -n2 -c2 $where")" "0:0:0:0:1 1:0:1:1:1 0:0:0:1:2 1:1:0:1:2"
  expect_eq "$(output_of -n64 --hint=nomultithread 'srun printenv MOCK_ALPS_NID | sort | uniq -c')" "32 0 32 1"
  expect_eq "$(output_of -N1 'srun -n2 printenv SLURM_NTASKS; srun apstat -r | awk "/^A/ { print \$9 }"')" "2 2 131072"
  expect_has "$(output_of -N1 'srun apstat -a')" "run apstat"
  expect_has "$(output_of -N1 'srun -n65 true')" "srun: error: 65 tasks of 1 CPUs"
}

# cluster: --nodes 2
srun_keeps_streams_arguments_and_exit_status() {
  cat >script <<'SCRIPT'
unset SLURM_OPEN_MODE
srun -n1 printf '%s|' 'a b' '$HOME' '*' '; touch x'; echo
srun -n2 sh -c 'exit $((3 + SLURM_PROCID))'; echo "status $?"
srun -n1 ./missing; echo "status $?"
echo piped | srun -n1 cat
echo stale >both.$SLURM_JOB_ID; echo stale >task.01; echo text >input
srun -n2 -o both.%j sh -c 'echo out; echo err >&2'
srun -n2 -i input -o task.%2t -e none sh -c 'cat; echo $SLURM_PROCID; echo err >&2'
srun -n1 --open-mode=append -o task.01 echo more
srun -n1 --chdir=/usr pwd
A=1 B=2 srun -n1 --export=A,C=3 /bin/sh -c 'echo $A-$B-$C'
SCRIPT
  expect_eq "$(output_of -N2 '. ./script')" \
    'a b|$HOME|*|; touch x| status 4 srun: error: cannot run ./missing: No such file or directory status 2 piped /usr 1--3'
  expect_eq "$(sort both.1 | xargs) / $(xargs <task.00) / $(xargs <task.01)" "err err out out / text 0 / text 1 more"
}

# cluster: --nodes 1
srun_runs_a_multi_prog_file_on_one_node() {
  printf '# rank program\n0 echo "leader"\n1-2 echo worker %%t:%%o : '\''a  b'\''\n' >programs
  expect_eq "$(output_of -n3 'srun --multi-prog programs extra | sort | tr " " _')" \
    '"leader"_extra worker_1:0_:_a__b_extra worker_2:1_:_a__b_extra'
  expect_eq "$(srun -Q --multi-prog programs | wc -l)" 3
}

# cluster: --nodes 2
sruns_in_the_background_share_out_the_nodes_and_wait_their_turn() {
  expect_eq "$(output_of -N2 'for i in 1 2 3 4 5; do
      srun -n1 sh -c "touch on.\$MOCK_ALPS_NID; until [ -e on.0 -a -e on.1 ]; do sleep 0.1; done; echo done" &
    done; wait')" "done done done done done"
  expect_has "$(output_of -N1 'srun sh -c "touch busy; sleep 600" & until [ -e busy ]; do sleep 0.1; done; srun --overlap true')" \
    "--overlap: another step is using node nid00000"
}

# cluster: --nodes 1
srun_refuses_by_name_what_aprun_cannot_do() {
  for option in --label --pty --distribution=cyclic --task-prolog=/bin/true --mpi=pmix --bcast --test-only --cpu-freq=low; do
    expect_failure 1 "srun: error: ${option%%=*}" srun "$option" touch ran
  done
  expect_failure 1 "heterogeneous step" srun -n1 touch ran : -n1 touch ran
  expect_eq "$(squeue -h -t all)" ""
  job=$(start_job 'aprun sleep 600')
  expect_failure 1 "--jobid: ALPS lets only" srun --jobid "$job" touch ran
  [[ ! -e ran ]] || fail "a refused srun ran"
}

# cluster: --nodes 3 --mock --machine=xk7
srun_outside_a_job_gets_an_allocation_first() {
  expect_eq "$(srun -Q -N2 -t 5 --mem=1G --gres=gpu:1 --exclusive printenv MOCK_ALPS_NID | sort | xargs)" "0 1"
  expect_eq "$(job_field 1 Name) $(job_field 1 TimeLimit) $(job_field 1 MinMemory)" "printenv 5:00 1G"
  expect_eq "$(echo piped | srun -Q cat)" piped
  expect_failure 7 "" srun sh -c 'exit 7'
  expect_failure 1 "Requested node configuration is not available" srun -N1 -n40 true

  # Two from one shell, one of which is signalled and one interrupted.
  srun -Q sh -c 'trap "echo warned; exit 3" USR1; touch first; while :; do sleep 0.1; done' >said &
  first=$!
  srun -Q sh -c 'echo $$ >second; exec sleep 600' &
  second=$!
  eventually test -e first -a -s second
  kill -USR1 "$first"
  wait "$first" || echo "status $?" >>said
  expect_eq "$(xargs <said)" "warned status 3"
  kill -KILL "$second"
  eventually is_dead "$(<second)"
  eventually queue_is_empty
}

# cluster: --nodes 2 --slurm LaunchParameters=use_interactive_step
srun_works_in_sallocs_shell() {
  shown='echo $BASIL_RESERVATION_ID $SLURM_TASKS_PER_NODE; srun printenv MOCK_ALPS_NID | sort'
  expect_eq "$(BASIL_RESERVATION_ID=9 setsid -w salloc -Q -N2 -n3 sh -c "$shown" | xargs)" "1 2,1 0 0 1"
  # This one has to wait for its node.
  submit -N2 'sleep 2' >/dev/null
  expect_eq "$(SHELL=/bin/sh setsid -w salloc -Q -N1 --dependency=afterany:2 <<<"$shown" | xargs)" "3 64 0"
}

# cluster: --nodes 1 --slurm CliFilterPlugins=cli_filter/user_defaults
srun_that_is_not_set_up_says_so_and_runs_nothing() {
  expect_has "$(output_of 'srun touch ran')" "srun is not set up here"
  expect_failure 1 "Use aprun" srun touch ran
  expect_has "$(salps check)" "CliFilterPlugins lacks cli_filter/cray"
  # Nor with a slurm.conf of the user's own, which has no SPANK plugin.
  mkdir own && cp "$SLURM_CONF" own
  output_of "SLURM_CONF=$PWD/own/slurm.conf timeout 20 srun -n1 touch ran"
  [[ ! -e ran ]] || fail "a task ran on the login node"
}
