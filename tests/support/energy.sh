# shellcheck shell=bash disable=SC2034
# For stories of energy and profiles. The mock's nodes draw 300 W under an application and 100 W otherwise.

until_go='aprun -B sh -c "until [ -e go ]; do sleep 0.2; done"'
joules_of() { sacct -nXDP -j "$1" -o ConsumedEnergyRaw | head -n 1; }
has_joules() { [[ $(joules_of "$1") == [1-9]* ]]; }
comment_of() { sacct -nXDP -j "$1" -o SystemComment | head -n 1; }
profile_of() { echo "profiles/$CLUSTER_USER/$1.${2:-0}.h5"; }
values_in() { h5dump -y -w 0 "$1" "$2" "$3" | awk '/DATA \{/ && !done { on = 1; next } on && /^ {3}\}/ { on = 0; done = 1 } on' | tr -d ',{}"' | xargs; }
use_profiles() { mkdir -p profiles && reconfigure_with "ProfileHDF5Dir=$PWD/profiles"; }

# await_samples COUNT: each in a second of its own, since one round may send CAPMC several requests.
await_samples() {
  local count
  for ((count = 0; count < $1; count++)); do
    await_next_second
    eventually has_at_least $(($(stat_of capmc) + 1)) capmc
  done
}

# What the mock's own record says that the job's nodes used under its application, less and plus
# one sample interval: the job's own start and end lie just outside that.
expect_joules_near_the_mocks() {
  eventually has_joules "$1"
  local used=$((($(time_of "$1" claim-ended) - $(time_of "$1" claimed)) * 300 * $2 / 1000)) recorded
  recorded=$(joules_of "$1")
  expect_true "$recorded >= $used - 300 * $2 && $recorded <= $used + 300 * $2"
}
