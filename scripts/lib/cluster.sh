# shellcheck shell=bash
# Configures and starts the daemons of scripts/cluster, inside a running mock ALPS.
# shellcheck disable=SC2154  # the options come from scripts/cluster

# Below the kernel's ephemeral range, so that no outgoing connection takes one meanwhile.
free_port_block() {
  local used chosen first port
  # Other clusters' daemons may not be listening yet.
  chosen=$(cat "${mock_dir%/*}"/mock-alps.*/cluster/ports /tmp/mock-alps.*/cluster/ports 2>/dev/null || true)
  used=$(awk 'NR > 1 { print substr($2, length($2) - 3) }' /proc/net/tcp /proc/net/tcp6 2>/dev/null || true)
  for _ in {1..100}; do
    first=$((10000 + SRANDOM % 2500 * 8))
    [[ $chosen != *"$first"* ]] || continue
    for port in $(seq "$first" $((first + 7))); do
      [[ $used != *"$(printf '%04X' "$port")"* ]] || continue 2
    done
    echo "$first"
    return
  done
  die "found no free ports"
}

default_slurm_conf() {
  local nodes index
  nodes=$(SLURM_CONF=/nonexistent salps nodes --conf /dev/null)
  cat <<CONF
ClusterName=mock
SlurmctldHost=${HOSTNAME%%.*}(127.0.0.1)${backup:+
SlurmctldHost=backup(127.0.0.2)}
SlurmctldPort=$first_port
SlurmdPort=$((first_port + 4))
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$CLUSTER_DIR/munge.socket${requeue_delay:+,cred_expire=$requeue_delay}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$CLUSTER_DIR/state
SlurmdSpoolDir=$CLUSTER_DIR/spool/%n
SlurmctldPidFile=$CLUSTER_DIR/slurmctld.pid
SlurmdPidFile=$CLUSTER_DIR/slurmd-%n.pid
SlurmctldLogFile=$CLUSTER_DIR/slurmctld.log
SlurmdLogFile=$CLUSTER_DIR/slurmd-%n.log
JobCompType=jobcomp/filetxt
JobCompLoc=$CLUSTER_DIR/jobcomp.log
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
MaxArraySize=10001
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,disable_job_shrink
PluginDir=$plugin_dir:$slurm_plugin_dir
CONF
  if [[ -n $stock ]]; then
    echo SelectType=select/linear
  else
    printf '%s\n' SelectType=select/cray PrEpPlugins=prep/cray,prep/script CliFilterPlugins=cli_filter/cray
  fi
  [[ $nodes != *Gres=gpu* ]] || echo GresTypes=gpu,gpu_mem
  [[ -z $accounting ]] || accounting_slurm_conf
  if [[ $mode == front-end ]]; then
    echo "FrontendName=localhost FrontendAddr=127.0.0.1 Port=$((first_port + 4))"
    for ((index = 2; index <= front_ends; index++)); do
      echo "FrontendName=login$index FrontendAddr=127.0.0.1 Port=$((first_port + 3 + index))"
    done
    echo "${nodes// CPUs=/ NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=}"
  else
    for ((index = 1; index <= front_ends; index++)); do
      echo "NodeName=login$index NodeAddr=127.0.0.1 Features=aprun Port=$((first_port + 3 + index))"
    done
    echo "${nodes// CPUs=/ NodeAddr=127.0.0.1 CPUs=}"
  fi
  echo "PartitionName=batch Nodes=ALL Default=YES MaxTime=INFINITE State=UP"
}

# override_slurm_conf LINE...: each replaces those with its key, or for a node or partition its name.
override_slurm_conf() {
  printf '%s\n' "$@" >"$CLUSTER_DIR/overrides"
  mv "$SLURM_CONF" "$CLUSTER_DIR/defaults"
  awk '{ key = tolower($1); if (key !~ /^(node|partition|frontend)name=/) sub(/=.*/, "", key) }
       NR == FNR { replaced[key]; next }
       !(key in replaced)' "$CLUSTER_DIR/overrides" "$CLUSTER_DIR/defaults" >"$SLURM_CONF"
  cat "$CLUSTER_DIR/overrides" >>"$SLURM_CONF"
  rm "$CLUSTER_DIR/overrides" "$CLUSTER_DIR/defaults"
}

write_cray_conf() {
  local line key defaults=("apbasil=$mock_dir/apbasil" "apkill=$mock_dir/apkill")
  [[ -z ${MOCK_RUR_LOG:-} ]] || defaults+=("RURLog=$MOCK_RUR_LOG")
  if [[ -n $capmc ]]; then
    defaults+=("CapmcURL=$MOCK_CAPMC_URL" "CapmcCACert=$mock_dir/tls/ca.pem"
      "CapmcCert=$mock_dir/tls/client.pem" "CapmcKey=$mock_dir/tls/client.pem")
  fi
  for line in "${defaults[@]}"; do
    key=${line%%=*}
    [[ " ${cray[*],,}" == *" ${key,,}="* ]] || echo "$line"
  done
  printf '%s\n' "${cray[@]}"
}

write_configuration() {
  default_slurm_conf >"$SLURM_CONF"
  [[ -z $production ]] || configure_production
  override_slurm_conf "${slurm[@]}"
  printf '127.0.0.1 %s localhost\n127.0.0.2 backup\n' "$HOSTNAME" >"$CLUSTER_DIR/hosts"
  # The backup differs only in the files that two daemons on one host cannot share.
  [[ -z $backup ]] || sed 's,/slurmctld\.\(pid\|log\)$,/backup.\1,' "$SLURM_CONF" >"$CLUSTER_DIR/backup.conf"
  write_cray_conf >"$CLUSTER_DIR/cray.conf"
  basilctl config >/dev/null
  echo CgroupPlugin=disabled >"$CLUSTER_DIR/cgroup.conf"
  [[ -n $stock ]] || echo "required spank_cray.so" >"$CLUSTER_DIR/plugstack.conf"
}

login_node_names() { sed -n 's/^FrontendName=\([^ ]*\).*/\1/p; s/^NodeName=\([^ ]*\) .*Features=aprun.*/\1/p' "$SLURM_CONF"; }

nodes_are_up() {
  local states
  local kind=frontend
  [[ $mode == front-end ]] || kind="node $(login_node_names | paste -sd,)"
  # shellcheck disable=SC2086  # one word or two
  states=$(scontrol show $kind 2>/dev/null && sinfo -h -o %t) || return
  [[ $states != *UNKNOWN* && $states != *NOT_RESPONDING* && $states != *unk* ]]
}

start_daemons() {
  (umask 077 && head -c 128 /dev/urandom >"$CLUSTER_DIR/munge.key")
  munged --force --key-file "$CLUSTER_DIR/munge.key" --socket "$CLUSTER_DIR/munge.socket" \
    --pid-file "$CLUSTER_DIR/munged.pid" --log-file "$CLUSTER_DIR/munged.log" \
    --seed-file "$CLUSTER_DIR/munge.seed" --group-update-time=-1 --origin=127.0.0.1
  [[ -z $accounting ]] || start_accounting
  [[ -z $production ]] || add_production_accounts
  cluster-daemon start slurmctld
  [[ -z $backup ]] || cluster-daemon start backup
  # Slurm 26.05 does not start again if it is killed before it has once saved all of its state.
  [[ $(scontrol --version) == *" 24.11."* ]] || scontrol reconfigure
  login_node_names | xargs -n 1 cluster-daemon start slurmd
  wait_until 30 nodes_are_up
}

start_cluster() {
  mock_dir=${MOCK_ALPS_SOCKET%/*}
  slurm_install=$(realpath "$(slurm_of "$mode")/install")
  slurm_plugin_dir=$slurm_install/lib/slurm
  plugin_dir=$(dirname "$(find "$prefix"/lib* -name select_cray.so -print -quit)")
  # Settings meant for another Slurm must not leak in.
  unset "${!SLURM_JOB@}" "${!SBATCH_@}" "${!SQUEUE_@}" "${!SCANCEL_@}" "${!SALLOC_@}" "${!SINFO_@}" SLURM_CONF_SERVER SLURM_CLUSTERS
  export CLUSTER_DIR=$mock_dir/cluster
  export SLURM_CONF=$CLUSTER_DIR/slurm.conf
  PATH=$mock_dir:$prefix/bin:$slurm_install/bin:$slurm_install/sbin:$project_dir/scripts/lib/bin:$PATH:/usr/sbin
  (umask 022 && mkdir -p "$CLUSTER_DIR"/{state,spool})
  CLUSTER_USER=$(id -un)
  export CLUSTER_USER CLUSTER_MODE=$mode
  if [[ -n $accounting ]]; then
    . "$project_dir/scripts/lib/accounting.sh"
    quietly "$CLUSTER_DIR/start.log" create_database
  fi
  if [[ -n $production ]]; then
    . "$project_dir/scripts/lib/production.sh"
    ((EUID != 0)) || submit_as nobody
  fi

  # On a machine with no network at all, Slurm's commands cannot resolve even 127.0.0.1.
  getent ahostsv4 127.0.0.1 >/dev/null || export LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_HOSTS=$CLUSTER_DIR/hosts

  local lock
  exec {lock}</tmp
  flock -w 60 "$lock" || true
  first_port=$(free_port_block)
  (umask 022 && echo "$first_port" >"$CLUSTER_DIR/ports")
  exec {lock}<&-
  (umask 022 && write_configuration)
  CLUSTER_LOGIN_NODE=$(login_node_names | sed -n 1p)
  export CLUSTER_LOGIN_NODE
  # Not in a condition, where bash would ignore a failure inside.
  set +e
  (set -e && start_daemons) >>"$CLUSTER_DIR/start.log" 2>&1 </dev/null
  local status=$?
  set -e
  ((status != 0)) || return 0
  tail -n 15 "$CLUSTER_DIR"/*.log >&2
  die "the cluster did not start"
}
