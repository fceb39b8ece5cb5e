# shellcheck shell=bash
# A slurmdbd and its MariaDB for scripts/cluster --accounting.
# shellcheck disable=SC2154  # first_port and the paths come from cluster.sh

accounting_slurm_conf() {
  cat <<CONF
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort=$((first_port + 1))
AccountingStoragePass=$CLUSTER_DIR/munge.socket
CONF
}

mariadb_options=(--no-defaults "--datadir=$CLUSTER_DIR/mariadb" "--user=$(id -un)" "--tmpdir=$CLUSTER_DIR"
  --innodb-log-file-size=16M --innodb-flush-log-at-trx-commit=0 --innodb-use-native-aio=0 --debug-no-sync)

create_database() {
  (umask 077 && mariadb-install-db "${mariadb_options[@]}" --skip-test-db --skip-name-resolve \
    --auth-root-socket-user="$(id -un)")
}

start_mariadb() {
  local password=$1
  echo "CREATE USER slurm@'127.0.0.1' IDENTIFIED BY '$password';
    GRANT ALL ON slurm_acct_db.* TO slurm@'127.0.0.1';" >"$CLUSTER_DIR/mariadb/init.sql"
  setsid -f mariadbd "${mariadb_options[@]}" --bind-address=127.0.0.1 --port=$((first_port + 2)) --skip-name-resolve \
    "--socket=$CLUSTER_DIR/mariadb/socket" "--init-file=$CLUSTER_DIR/mariadb/init.sql" "--log-error=$CLUSTER_DIR/mariadb.log"
  wait_until 60 grep -qs 'ready for connections' "$CLUSTER_DIR/mariadb.log"
}

start_accounting() {
  local password=$SRANDOM$SRANDOM$SRANDOM
  (umask 077 && start_mariadb "$password")
  install -m 600 /dev/stdin "$CLUSTER_DIR/slurmdbd.conf" <<CONF
AuthInfo=socket=$CLUSTER_DIR/munge.socket
CommunicationParameters=NoInAddrAny
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort=$((first_port + 1))
SlurmUser=$(id -un)
PidFile=$CLUSTER_DIR/slurmdbd.pid
LogFile=$CLUSTER_DIR/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort=$((first_port + 2))
StorageUser=slurm
StoragePass=$password
CONF
  cluster-daemon start slurmdbd
  wait_until 60 sacctmgr -i add cluster mock
  sacctmgr -i add account mock
  sacctmgr -i add user "$(id -un)" account=mock
}
