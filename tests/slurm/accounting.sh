# shellcheck shell=bash disable=SC2016,SC2154,SC2034,SC2317
# Energy and profiles.

# shellcheck source=tests/support/energy.sh
. "$project_dir/tests/support/energy.sh"

# cluster: --accounting --capmc --nodes 3 --cray EnergyInterval=4
energy_reaches_sacct_whole_across_a_reconfigure_a_kill_and_an_outage() {
  job=$(start_job -N2 -n2 "$until_go")
  await_samples 2
  scontrol reconfigure
  await_samples 2
  mock-alps fault add outage --method CAPMC
  await_saved_state "$job"
  cluster-daemon kill slurmctld
  cluster-daemon start slurmctld
  eventually logged 'energy is not being measured in full.*504'
  mock-alps fault clear
  mock-alps fault add short-reply --count 2
  await_samples 4
  touch go
  expect_joules_near_the_mocks "$job" 2
  expect_eq "$(sacct -nXP -j "$job" -o State,DerivedExitCode)" "COMPLETED|0:0"
  expect_lacks "$(comment_of "$job")" incomplete
  eventually grep -q "forget\":\[$job," "$CLUSTER_DIR/state/cray_accounting/journal"
}

# cluster: --accounting --capmc --nodes 3 --cray EnergyInterval=1
a_counter_reset_or_an_outage_is_marked_and_never_wraps_or_reads_as_zero() {
  reset=$(start_job -n1 "$until_go")
  await_samples 3
  mock-alps node 0 reset-energy
  scontrol reconfigure
  await_samples 3
  touch go
  eventually has_joules "$reset"
  expect_true "$(joules_of "$reset") >= 600 && $(joules_of "$reset") <= ($(time_of "$reset" gone) - $(time_of "$reset" reserved) + 1000) * 300 / 1000"
  eventually mentions "energy incomplete" comment_of "$reset"

  mock-alps fault add permanent --method CAPMC
  blind=$(submit 'aprun sleep 1')
  patience=10 eventually is "$blind" COMPLETED
  patience=60 eventually mentions "energy incomplete" comment_of "$blind"
  expect_eq "$(sacct -nXP -j "$blind" -o ConsumedEnergy)" ""
  # CAPMC keeps its samples, so the gap is closed when it answers again.
  mock-alps fault clear
  expect_joules_near_the_mocks "$blind" 1
  expect_lacks "$(comment_of "$blind")" incomplete
}

# cluster: --accounting --capmc --nodes 1 --cray EnergyInterval=1 --requeue-delay 5 --mock --fault=stale:seconds=2
each_attempt_of_a_requeued_job_gets_its_own_energy_from_a_lagging_capmc() {
  job=$(start_job -n1 "$until_go")
  await_samples 5
  scontrol requeue "$job"
  expect_joules_near_the_mocks "$job" 1
  expect_eq "$(sacct -nXDP -j "$job" -o State | head -n 1)" REQUEUED
}

# cluster: --accounting --capmc --nodes 1 --cray EnergyInterval=1
a_damaged_journal_is_kept_and_the_energy_fetched_again() {
  job=$(start_job -n1 "$until_go")
  await_samples 5
  cluster-daemon stop slurmctld
  sed -i '2,$s/attempt/junk/' "$CLUSTER_DIR/state/cray_accounting/journal"
  cluster-daemon start slurmctld
  eventually logged "journal is not wholly usable"
  touch go
  expect_joules_near_the_mocks "$job" 1
  grep -q junk "$CLUSTER_DIR/state/cray_accounting/journal.damaged"
}

# A controller that dies just after a launch has not yet written the job to its journal.
# cluster: --accounting --capmc --nodes 1 --login-nodes 1 --cray EnergyInterval=1
a_job_whose_launch_is_in_doubt_gets_its_energy_and_steps_without_the_journal() {
  # The aprun waits, so that the first controller draws no step id for it.
  job=$(submit -n1 "touch begun; until [ -e restarted ]; do sleep 0.1; done; $until_go")
  eventually test -e begun
  restart_with_launches_in_doubt rm "$CLUSTER_DIR/state/cray_accounting/journal"
  touch restarted
  eventually has_claim "$job"
  eventually logged 'ALPS lists 1 nodes and 1 reservations'
  is "$job" CONFIGURING
  end_doubt
  eventually is "$job" RUNNING
  eventually prints RUNNING sacct -nP -j "$job.0" -o State
  await_samples 2
  touch go
  expect_joules_near_the_mocks "$job" 1
}

all_figures() { sacct -anDP -S 2000-01-01 -o JobID,ConsumedEnergyRaw,SystemComment; }
has_joules_on_rows() { [[ $(sacct -nXDP -j "$1" -o ConsumedEnergyRaw | grep -c '^[1-9]') == "$2" ]]; }
# A later job's end has reached slurmdbd, and so has all that slurmctld queued as it started.
await_slurmdbd() {
  local marker
  marker=$(submit -n1 'aprun sleep 1')
  eventually has_joules "$marker"
}

# cluster: --accounting --capmc --backup --nodes 7 --cray EnergyInterval=1 --slurm SlurmctldTimeout=5
finished_jobs_keep_their_energy_through_a_reconfigure_a_kill_and_a_takeover() {
  completed=$(submit 'aprun sleep 2')
  failed=$(submit 'aprun sleep 2; exit 3')
  cancelled=$(start_job -n1 "$until_go")
  requeued=$(start_job -n1 "$until_go")
  resized=$(start_job -N2 -n2 --no-kill "$until_go")
  # The row from before the resize must last a whole second to have energy of its own.
  await_samples 3
  scancel "$cancelled"
  scontrol requeuehold "$requeued"
  lost=$(scontrol show hostnames "$(job_field "$resized" NodeList)" | tail -n 1)
  scontrol update NodeName="$lost" State=DRAIN Reason=test
  scontrol update NodeName="$lost" State=DOWN Reason=test
  await_samples 3
  touch go
  for job in "$completed" "$failed" "$cancelled" "$requeued"; do eventually has_joules "$job"; done
  eventually has_joules_on_rows "$resized" 2
  eventually prints 5 eval 'sacct -nDP -S 2000-01-01 -o State | grep -c "?"'
  figures() { all_figures | grep -E "^($completed|$failed|$cancelled|$requeued|$resized)[|.]"; }
  scontrol update NodeName="$lost" State=RESUME
  before=$(figures)
  expect_eq "$(grep -c 'ALPS/1 reservation=[1-5]$' <<<"$before")" 6

  scontrol reconfigure
  await_slurmdbd
  expect_eq "$(figures)" "$before"
  await_saved_state "$requeued"
  cluster-daemon kill slurmctld
  cluster-daemon start slurmctld
  await_slurmdbd
  expect_eq "$(figures)" "$before"
  scontrol takeover
  await_slurmdbd
  expect_eq "$(figures)" "$before"
}

# cluster: --accounting --capmc --rur --nodes 1 --cray EnergyInterval=1
energy_and_steps_outlast_an_outage_of_slurmdbd_in_which_slurmctld_is_killed() {
  job=$(start_job -n1 "$until_go; aprun sh -c 'exit 4'")
  eventually mentions RUNNING sacct -nP -j "$job.0" -o State
  cluster-daemon stop slurmdbd
  touch go
  eventually is "$job" FAILED
  eventually mentions energy= job_field "$job" tres-alloc
  await_saved_state "$(submit --hold true)"
  cluster-daemon kill slurmctld
  cluster-daemon start slurmdbd
  cluster-daemon start slurmctld
  expect_joules_near_the_mocks "$job" 1
  expect_eq "$(sacct -nP -j "$job.0,$job.1" -o State,ExitCode | xargs)" "COMPLETED|0:0 FAILED|4:0"
}

# cluster: --accounting --capmc --nodes 1 --cray EnergyInterval=30
a_suspended_job_is_not_charged_for_the_job_that_runs_meanwhile() {
  first=$(start_job -n1 "$until_go")
  scontrol suspend "$first"
  second=$(submit 'aprun sleep 5')
  expect_joules_near_the_mocks "$second" 1
  scontrol resume "$first"
  touch go
  eventually has_joules "$first"
  ran=$(($(time_of "$first" claim-ended) - $(time_of "$first" claimed) - $(time_of "$first" resumed) + $(time_of "$first" suspended)))
  expect_true "$(joules_of "$first") >= $ran * 300 / 1000 - 450 && $(joules_of "$first") <= $ran * 300 / 1000 + 450"
  expect_lacks "$(comment_of "$first")" incomplete
}

# cluster: --accounting --capmc --nodes 2 --cray EnergyInterval=1
sreport_counts_energy_that_comes_after_the_full_hour_and_only_in_its_own_hour() {
  # A time zone of slurmdbd's own brings the full hour close.
  hour=$(($(date +%s) + 20))
  offset=$(((3600 - hour % 3600) % 3600))
  zone=$(printf 'XXX-0:%02d:%02d' $((offset / 60)) $((offset % 60)))
  cluster-daemon stop slurmdbd
  TZ=$zone cluster-daemon start slurmdbd
  later=$(start_job -n1 "$until_go")
  # Its energy is recorded only once ALPS has cleaned up.
  late=$(start_job -n1 'aprun sleep 100')
  mock-alps fault add immortal --batch-id "$late"
  scancel "$late"
  (($(date +%s) < hour)) || exit 77
  eventually is_later_than $((hour + 1))
  touch go
  eventually has_joules "$later"
  mock-alps fault clear
  eventually has_joules "$late"
  local_hour() { TZ=$zone date -d "@$1" +%FT%H:00; }
  reported() { TZ=$zone sreport -nP -T energy -t seconds cluster AccountUtilizationByUser start="$(local_hour $((hour - 1)))" end="$(local_hour "$hour")" format=Used | sed -n 1p; }
  eventually prints "$(joules_of "$late")" reported
  eventually has_joules "$later"
}

# minimal cluster: --capmc --nodes 1 --cray EnergyInterval=1
salps_status_shows_a_running_jobs_energy_so_far() {
  job=$(start_job -n1 "$until_go")
  so_far() { salps status "$job" --json | jq '.entries[0].joules // 0'; }
  has_passed() { (($(so_far) > $1)); }
  eventually has_passed 0
  eventually has_passed "$(so_far)"
  expect_has "$(salps status "$job")" "Job $job: energy so far "
}

# cluster: --capmc --nodes 1
capmc_wants_the_controllers_certificate() {
  expect_has "$(salps check)" "CAPMC answers"
  sed -i '/^CapmcCert\|^CapmcKey/d' "$CLUSTER_DIR/cray.conf"
  expect_has "$(salps check || true)" "check CapmcURL"
  expect_eq "$(stat_of capmc)" 1
}

# minimal cluster: --capmc --nodes 3 --cray EnergyInterval=1
a_profile_has_power_energy_and_apruns_and_is_written_only_when_asked_for() {
  use_profiles
  plain=$(submit 'aprun true')
  job=$(start_job -N2 -n2 --profile=all "$until_go")
  await_samples 5
  scontrol reconfigure
  await_samples 2
  expect_eq "$(find profiles -type f)" ""
  touch go
  file=$(profile_of "$job")
  eventually test -e "$file"
  expect_eq "$(find profiles -type f)" "$file"
  expect_has "$(values_in -d /apruns "$file")" " sh"
  expect_eq "$(values_in -a /power/units "$file") $(values_in -a /energy/units "$file") $(values_in -a /format_version "$file")" "W J 2"
  expect_true "$(values_in -d /power "$file" | xargs -n 1 | grep -c '^\(29[89]\|30[01]\)') >= 6"
  expect_has "$(<"$job.out")" "no profile is recorded for lustre,network"
  expect_lacks "$(<"$plain.out")" profile
  expect_eq "$(salps profile "$file" --json | jq -c '[(.nodes | length), .apruns[0].command, .apruns[0].job_joules > 1000]')" '[2,"sh",true]'
}

# cluster: --nodes 1 --cray ProfileHDF5Default=All
a_profile_waits_for_a_missing_directory_and_follows_a_changed_one() {
  reconfigure_with "ProfileHDF5Dir=$PWD/missing"
  job=$(submit 'aprun sleep 2')
  opted_out=$(submit --profile=none true)
  eventually is "$opted_out" COMPLETED
  eventually logged "job $job: .*profile is not written yet.*No such file"
  use_profiles
  eventually test -e "$(profile_of "$job")"
  expect_has "$(values_in -d /apruns "$(profile_of "$job")")" sleep
  expect_eq "$(find profiles -type f | wc -l)" 1
  expect_lacks "$(<"$job.out")" profile
}

# cluster: --nodes 1
a_profile_belongs_to_its_user_who_cannot_redirect_it() {
  ((EUID == 0)) || exit 77
  use_profiles
  as_other() { as_operator submit --uid="$(id -u daemon)" --gid=daemon --export=ALL --profile=task "$1"; }
  first=$(as_other 'aprun -q id -un')
  eventually test -e "profiles/daemon/$first.0.h5"
  expect_eq "$(<"$first.out") $(stat -c %U:%a profiles/daemon "profiles/daemon/$first.0.h5" | xargs)" "daemon daemon:700 daemon:600"

  echo precious >victim
  second=$(as_other "cd profiles/daemon; ln -s $PWD/victim \$SLURM_JOB_ID.0.h5; ln -s $PWD/victim .\$SLURM_JOB_ID.0.h5.part")
  eventually is "$second" COMPLETED
  eventually prints "regular file" stat -c %F "profiles/daemon/$second.0.h5"
  expect_eq "$(<victim)" precious

  mv profiles/daemon elsewhere
  ln -s "$PWD/elsewhere" profiles/daemon
  third=$(as_other true)
  eventually logged "job $third: .*must be a directory and no link"
  [[ ! -e elsewhere/$third.0.h5 ]] || fail "the link was followed"
}

# replace_writer SCRIPT: SCRIPT runs before each profile writer, to stand in for a bad file system.
replace_writer() {
  if [[ ! -d plugins ]]; then
    cp -r "$build_dir/lib/slurm-alps" plugins
    sed -i "s,^PluginDir=,&$PWD/plugins:," "$SLURM_CONF"
  fi
  printf '#!/bin/sh\n%s\nexec "%s" "$@"\n' "$1" "$build_dir/lib/slurm-alps/cray-profile-writer" >writer
  install writer plugins/cray-profile-writer
  scontrol reconfigure
}

# cluster: --nodes 1 --cray ProfileHDF5Default=Task
a_full_or_hung_profile_directory_costs_a_warning_and_no_job_or_profile() {
  use_profiles
  replace_writer 'trap "" XFSZ; ulimit -f 1'
  first=$(submit 'aprun true')
  eventually logged "job $first: .*profile is not written yet.*cannot write"
  eventually is "$first" COMPLETED
  expect_eq "$(find profiles -type f)" ""

  replace_writer "touch '$PWD/hung'; sleep 600"
  eventually test -e hung
  second=$(submit 'aprun true')
  third=$(submit 'aprun true')
  patience=20 eventually is "$third" COMPLETED
  eventually logged "job $first: .*profile is not written yet.*timed out after 30"

  replace_writer true
  for job in "$first" "$second" "$third"; do eventually test -s "$(profile_of "$job")"; done
}

# plain:
a_profile_stays_under_its_cap_when_every_part_is_full() {
  # As many rows and apruns as Attempt keeps for 8 nodes under the smallest cap.
  jq -n --arg user "$(id -un)" --argjson uid "$(id -u)" --argjson gid "$(id -g)" '[range(8)] as $nodes |
    {version: 1, job: 7, number: 2, $user, $uid, $gid, reservation: 9, db_index: 0, tres: "", start: 100, end: 200,
     interval: 1, energy_owed: false, nodes: [$nodes[] | {nid: ., joules: 9, measured: 100, sampled_at: 200, counter: 9, first_sampled_at: 100}],
     profile: {with_energy: true, max_bytes: 32768, samples: 100, stride: 4, apruns_dropped: 5, newest_apid: 1,
       rows: [range(33) + 1 | {time: (100 + .), joules: [$nodes[] as $n | . * 300], measured: [$nodes[] as $n | .]}],
       apruns: [range(128) | {apid: ., command: "a.out", width: 1, first_seen: 100, last_seen: 101}]}}' |
    "$build_dir/lib/slurm-alps/cray-profile-writer" .
  file=$(id -un)/7.2.h5
  expect_true "$(stat -c %s "$file") <= 32768"
  expect_eq "$(values_in -a /thinned_by "$file") $(values_in -a /apruns_dropped "$file")" "4 54"
}

# plain:
salps_profile_reads_the_first_releases_files_and_names_what_is_wrong_with_others() {
  gunzip <"$project_dir/tests/stored/profile-version-1.h5.gz" >old.h5
  expect_eq "$(values_in -a /format_version old.h5)" 1
  expect_eq "$(salps profile old.h5 --plot old.svg --json | jq -c '[.joules, .nodes[1].joules, (.apruns[] | .command, .seconds, .exit_code, .job_joules)]')" \
    '[4000,1000,"<a&b>",4,null,1600]'
  expect_has "$(salps profile old.h5)" "Energy: 4000 J"
  expect_has "$(<old.svg)" "&#60;a&#38;b&#62;"
  head -c 3000 old.h5 >cut.h5
  expect_failure 1 "cut short or damaged" salps profile cut.h5
  expect_failure 1 "not an HDF5 file" salps profile old.svg
  expect_failure 1 "No such file" salps profile none.h5
  expect_failure 1 "cannot write none/x.svg" salps profile old.h5 --plot none/x.svg
  expect_failure 2 "would be lost" salps profile old.h5 --plot ./old.h5
}
