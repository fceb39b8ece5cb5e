# Reads /proc/*/stat, and slurmctld's threads with "thread " before them. Prints CPU seconds for each
# part of one cluster. The mock adopts and reaps every daemon, so all of them are under it.
{
  name = $0; sub(/^[^(]*\(/, "", name); sub(/\)[^)]*$/, "", name)
  rest = $0; sub(/.*\) /, "", rest); split(rest, field, " ")
  own = (field[12] + field[13]) / tick
}
$1 == "thread" { if (name == "cray") used["our_threads"] += own; next }
{ parent[$1] = field[2]; command[$1] = name; spent[$1] = own; reaped[$1] = (field[14] + field[15]) / tick }

END {
  for (pid in parent) {
    for (top = pid; top in parent && parent[top] != mock; top = parent[top]) {}
    if (pid == mock) {
      used["mock"] += spent[pid]; used["steps"] += reaped[pid]
    } else if (pid == controller) {
      used["slurmctld"] += spent[pid]; used["our_children"] += reaped[pid]
    } else if (top in parent) {
      used[command[top] == "slurmstepd" ? "steps" : command[top] ~ /^slurm(d|dbd)$/ ? command[top] : "other"] += spent[pid] + reaped[pid]
    }
  }
  split("slurmctld our_threads our_children slurmd slurmdbd steps mock", parts, " ")
  for (i = 1; i in parts; i++) print parts[i], used[parts[i]] + 0
}
