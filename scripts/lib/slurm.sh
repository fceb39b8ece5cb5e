# shellcheck shell=bash
# Fetches and builds an unpatched Slurm 24.11, once for each mode, outside the checkout.
# shellcheck disable=SC2154  # cache_dir comes from common.sh

slurm_release=24.11.5
slurm_sha256=e1a5547edd212c38b5e3230a284133f777b32746551f094aaa81cc4af375e332

# Debian 13 carries the upstream tarball. A private apt state leaves the system's own untouched.
fetch_slurm() {
  local home=$1 apt_dir=$1/apt mirror
  # shellcheck disable=SC2016  # $(REPO_URI) is apt's syntax
  local list_mirrors=(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)')
  mirror=$("${list_mirrors[@]}" 2>/dev/null |
    awk '$2 ~ /^(bookworm|trixie|stable|oldstable)$/ && !found++ { print $1 }')
  [[ -n $mirror ]] ||
    die "found no Debian source to fetch Slurm from; give your own with --slurm-source DIR"

  mkdir -p "$apt_dir/lists/partial" "$apt_dir/cache"
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" \
    >"$apt_dir/sources.list"
  local apt=(apt-get -o Dir::Etc::sourceparts=- -o "Dir::Etc::sourcelist=$apt_dir/sources.list"
    -o "Dir::State::lists=$apt_dir/lists" -o "Dir::Cache=$apt_dir/cache")
  quietly "$home/log" "${apt[@]}" update
  quietly "$home/log" env -C "$apt_dir" "${apt[@]}" source --download-only slurm-wlm

  local tarball=$apt_dir/slurm-wlm_$slurm_release.orig.tar.gz
  [[ -f $tarball ]] ||
    die "Debian 13 no longer offers Slurm $slurm_release; give a 24.11 tree with --slurm-source DIR"
  sha256sum --check --status <<<"$slurm_sha256  $tarball" || die "$tarball has the wrong SHA-256"
  mkdir "$home/source"
  tar -xf "$tarball" -C "$home/source" --strip-components=1
  rm -rf "$apt_dir"
}

# A copy, because configure refuses a tree that was once configured in place.
copy_slurm() {
  local home=$1 source=$2
  cp -a "$source/." "$home/source"
  [[ ! -f $home/source/config.status ]] || quietly "$home/log" make -C "$home/source" distclean
}

compile_slurm() {
  local home=$1 mode=$2 options=()
  # Login-node mode gets a Slurm as distributions build it.
  [[ $mode == login-nodes ]] || options=(--enable-front-end --enable-multiple-slurmd)
  mkdir "$home/build"
  quietly "$home/log" env -C "$home/build" ../source/configure --prefix="$home/install" \
    "${options[@]}" --with-munge --disable-debug --disable-slurmrestd \
    --disable-x11 --disable-pam --disable-sview --disable-static --without-hdf5
  quietly "$home/log" make -C "$home/build/src" -j"$(nproc)"
  quietly "$home/log" make -C "$home/build/src" -j"$(nproc)" install
}

check_slurm_source() {
  [[ -f $1/META && -x $1/configure ]] || die_of_usage "$1 is not a Slurm source tree"
  local release
  release=$(awk '$1 == "Major:" { major = $2 } $1 == "Minor:" { print major "." $2 }' "$1/META")
  [[ $release == 24.11 ]] || die_of_usage "$1 holds Slurm $release; this builds only 24.11. Build it yourself, and use --slurm-build"
}

# provide_slurm front-end|login-nodes [SOURCE]: prints a directory with build/ and install/ in it.
provide_slurm() {
  local mode=$1 source=${2:-} home=$cache_dir/slurm-$slurm_release
  if [[ -n $source ]]; then
    check_slurm_source "$source"
    home=$cache_dir/slurm-site-$({ realpath "$source" && cat "$source/META"; } | sha256sum | cut -c-12)
  fi
  [[ $mode == front-end ]] || home+=-$mode
  mkdir -p "$cache_dir"
  (
    flock 9
    [[ ! -f $home/complete ]] || exit 0
    say "building Slurm into $home (once; about five minutes on two cores)"
    rm -rf "$home"
    mkdir "$home"
    if [[ -n $source ]]; then copy_slurm "$home" "$source"; else fetch_slurm "$home"; fi
    compile_slurm "$home" "$mode"
    touch "$home/complete"
  ) 9>"$home.lock" || exit
  echo "$home"
}

check_slurm_build() {
  [[ -f $1/config.h && -f $1/Makefile ]] || die_of_usage "$1 is not where Slurm's configure was run"
  [[ -x $(prefix_of_slurm "$1")/sbin/slurmctld ]] || die_of_usage "the Slurm in $1 is not installed; run make install there"
}

prefix_of_slurm() { sed -n 's/^prefix = //p' "$1/Makefile"; }

# adopt_slurm BUILD: it becomes this build directory's only Slurm, in the one mode that it has.
adopt_slurm() {
  local mode=login-nodes given=$build_dir/slurm-given
  ! grep -q '^#define HAVE_FRONT_END 1' "$1/config.h" || mode=front-end
  rm -rf "$build_dir"/slurm{,-login-nodes,-given,-source}
  mkdir "$given"
  ln -s "$(realpath "$1")" "$given/build"
  ln -s "$(prefix_of_slurm "$1")" "$given/install"
  ln -s "$given" "$(slurm_of "$mode")"
}
