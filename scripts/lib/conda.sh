# shellcheck shell=bash
# Installs programs and libraries from conda-forge.

# conda_prefix DIR ARGUMENT...: makes DIR with "micromamba create", unless it has those already.
conda_prefix() {
  local prefix=$1 record=$1/conda-meta/slurm-alps
  shift
  [[ ! -f $record || $(<"$record") != "$*" ]] || return 0
  [[ ! -d $prefix || -f $record || -z $(ls -A "$prefix") ]] ||
    die "$prefix has other files in it; name a new directory"
  say "installing from conda-forge into $prefix: $*"
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 ||
    { rm -rf "$prefix" && die "could not install: $*"; }
  echo "$*" >"$record"
}

# Prints a directory with a shell, and with libraries about as old as SLES 12's. For tests.
# shellcheck disable=SC2154  # cache_dir comes from common.sh
provide_old_system() {
  conda_prefix "$cache_dir/old-system" bash coreutils curl=7.52.1 libxml2=2.9.4
  echo "$cache_dir/old-system"
}
