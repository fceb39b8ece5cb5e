# shellcheck shell=bash disable=SC2016,SC2154,SC2034
# The installation in docs/administration.md, with its commands run as they stand there.
# tests/support/site is the host that they change, so these need root.

compgen -G "$build_dir/packages/*.deb" >/dev/null && unshare --mount --net --uts true 2>/dev/null || exit 77

# The guide's blocks of commands, from its first step to its first job, but for the one with WORD.
steps_without() {
  sed -n '/^## Install/,/^## Upgrade/p' "$project_dir/docs/administration.md" |
    awk -v word="$1" '/^```sh/ { inside = 1; block = ""; next }
      /^```/ { if (inside && !index(block, word)) printf "%s", block; inside = 0 }
      inside { block = block $0 "\n" }'
}

expect_first_job() {
  expect_has "$(<said)" "Submitted batch job 1"
  expect_eq "$(grep -c '^login1$' said)" 2
  expect_has "$(<said)" "0 reservations"
}

# plain:
the_guide_leads_from_the_rpms_to_a_first_job() {
  compgen -G "$build_dir/packages/*.rpm" >/dev/null || exit 77
  . "$project_dir/scripts/lib/conda.sh"
  # rpm's database then offers the libraries of an old system, and no others.
  {
    printf '%s\n' 'Name: system' 'Version: 1' 'Release: 1' 'Summary: An old system' 'License: none' 'Provides: rtld(GNU_HASH)'
    find -L "$("$project_dir/scripts/toolchain")"/*/sysroot/lib64/{ld-linux*,lib{c,dl,m,pthread,rt}.so.*} \
      "$(provide_old_system)"/lib/lib{xml2.so.2,curl.so.4,z.so.1} | "$(rpm -E %_rpmconfigdir)/elfdeps" --provides | sed 's/^/Provides: /'
    printf '%s\n' %description None. %files
  } >system.spec
  rpmbuild --quiet -bb system.spec --define "_topdir $PWD"
  { echo "rpm -i $PWD/RPMS/*/system-*.rpm" && steps_without apt-get; } >steps
  "$project_dir/tests/support/site" /usr/lib64 steps | tee said
  expect_first_job
}

# plain:
the_guide_leads_from_the_debs_to_a_first_job() {
  # The guide names this one difference.
  steps_without 'rpm -U' | sed 's,/usr/lib64/,/usr/lib/,g' >steps
  "$project_dir/tests/support/site" /usr/lib steps | tee said
  expect_first_job
}
