# shellcheck shell=bash
# Configures and builds one build directory.
# shellcheck disable=SC2154  # project_dir and cache_dir come from common.sh

# Objects are cached by content, so a fresh clone in another directory builds in seconds.
export CCACHE_DIR=${CCACHE_DIR:-$cache_dir/ccache} CCACHE_BASEDIR=$project_dir CCACHE_NOHASHDIR=1

# configure_tree DIRECTORY CMAKE_OPTION...
configure_tree() {
  local directory=$1
  shift
  local options=(-DSLURM_ALPS_WERROR=ON -DCMAKE_BUILD_TYPE=None "-DCMAKE_C_FLAGS=-O2 -g1"
    "-DCMAKE_CXX_FLAGS=-O2 -g1" "$@")
  if command -v ccache >/dev/null; then
    options+=(-DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
  fi
  [[ ! -f $directory/options || $(<"$directory/options") != "${options[*]}" ]] || return 0
  mkdir -p "$directory"
  # A directory that plain CMake made keeps its generator.
  local generator=(-G Ninja)
  [[ ! -f $directory/CMakeCache.txt ]] || generator=()
  quietly "$directory/configure.log" \
    cmake -S "$project_dir" -B "$directory" "${generator[@]}" "${options[@]}"
  echo "${options[*]}" >"$directory/options"
}

# build_tree DIRECTORY [TARGET...]
build_tree() {
  local directory=$1
  shift
  (
    flock 9
    cmake --build "$directory" --parallel "$(nproc)" --target "${@:-all}" -- >&2
  ) 9>"$directory/lock" || die "the build failed"
}
