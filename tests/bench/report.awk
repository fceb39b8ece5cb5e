# Reads "case name value" lines, and prints Markdown tables of medians, spreads and ratios.
# A ratio is taken within each round. A target is undecided if the rounds fall on both sides of it.
{ key = $1 " " $2; values[key, ++count[key]] = $3 + 0; ran[$1] = 1 }

function sorted(key, into,    i, j, swap) {
  for (i = 1; i <= count[key]; i++) {
    into[i] = values[key, i]
    for (j = i; j > 1 && into[j - 1] > into[j]; j--) { swap = into[j]; into[j] = into[j - 1]; into[j - 1] = swap }
  }
  return count[key]
}
function median(key,    all, n) { n = sorted(key, all); return (all[int((n + 1) / 2)] + all[int(n / 2) + 1]) / 2 }
function most(key,    all, n) { n = sorted(key, all); return all[n] }
function digits(x) { return sprintf(x >= 100 ? "%.0f" : "%.3g", x) }
function shown(key, scale, unit,    all, n) {
  n = sorted(key, all)
  if (all[1] == all[n]) return digits(all[1] * scale) unit
  return digits(median(key) * scale) unit " (" digits(all[1] * scale) "-" digits(all[n] * scale) ")"
}
function row(what, ours, base, key, limit, unit,    all, n, verdict) {
  n = sorted(key, all)
  verdict = all[n] <= limit ? "met" : all[1] > limit ? "**missed**" : "undecided"
  verdicts[verdict]++
  printf "| %s | %s | %s | %s | %s%s | %s |\n", what, ours, base, shown(key, 1, unit), limit, unit, verdict
}
function ratio(what, key, base, limit, scale, unit, allowance,    i) {
  for (i = 1; i <= count[key]; i++) values["result", i] = (values[key, i] - allowance) / values[base, i]
  count["result"] = count[key]
  row(what, shown(key, scale, unit), shown(base, scale, unit), "result", limit, " x")
}
function subtract(into, key, base,    i) {
  for (i = 1; i <= count[key]; i++) values[into, i] = values[key, i] - values[base, i]
  count[into] = count[key]
}
function bounded(what, key, limit) { row(what, "", "", key, limit, "") }
function answers(what, name, base, limit) {
  ratio(what "squeue p99", name " squeue_p99", base " squeue_p99", limit, 1000, " ms")
  ratio(what "sinfo p99", name " sinfo_p99", base " sinfo_p99", limit, 1000, " ms")
}
function costs(what, name,    i) {
  bounded(what "apbasil calls for each job", name " calls_per_job", 1.5)
  bounded(what "write locks for each job, start included", name " locks_per_job", 1)
  for (i = 1; i <= count[name " empty"]; i++) {
    values["faults", i] = values[name " timeouts", i] + values[name " apkill", i] + values[name " unresponsive", i] + values[name " leaked", i]
    if (name != "site") values["faults", i] += values[name " inventories", i]
  }
  count["faults"] = count[name " empty"]
  bounded(what "timeouts, apkills, extra inventories, unresponsive login nodes, leaks", "faults", 0)
}
function cancel(what, name) {
  ratio(what "cancel, against sleeping stock", name " empty", "stock empty", 1.15, 1, " s", 5)
  ratio(what "cancel, against as many processes", name " empty", "wrapped empty", 1.05, 1, " s", 5)
  ratio(what "start, against sleeping stock", name " start", "stock start", 1.25, 1, " s")
  ratio(what "start, against as many processes", name " start", "wrapped start", 1.1, 1, " s")
  answers(what, name, "stock", 1.25)
  costs(what, name)
}
function scale(    size) {
  for (size = 2075; size <= 20750; size *= 10) subtract("memory " size, "scale_" size " memory_mb", "scale_stock_" size " memory_mb")
  ratio("20,750 allocations: longest write lock, against Slurm's longest pass", "scale_20750 longest_lock", "scale_20750 longest_pass", 1, 1000, " ms")
  ratio("20,750 against 2,075: our threads' CPU", "scale_20750 cpu_our_threads", "scale_2075 cpu_our_threads", 11, 1, " s")
  ratio("20,750 against 2,075: slurmctld's memory over stock's", "memory 20750", "memory 2075", 11, 1, " MB")
}
function cpu(name, what,    i, parts) {
  if (!(name in ran)) return
  if (!cpu_rows++) print "\n| Median CPU seconds | slurmctld | of it, our threads | its children | slurmd | slurmdbd | Steps and jobs | Mock |\n|---|---|---|---|---|---|---|---|"
  printf "| %s |", what
  split("slurmctld our_threads our_children slurmd slurmdbd steps mock", parts, " ")
  for (i = 1; i in parts; i++) printf " %.1f |", median(name " cpu_" parts[i])
  print ""
}
function release(size) {
  ratio("Release " size " (ratio less 1 s clean-up)", "release_" size " wall", "launch_" size " wall", 1.5, 1, " s", 1)
  bounded("Release " size ": calls each", "release_" size " calls_each", 1.25)
}
function parse(name,    what) {
  what = "Parse " name " (" digits(median(name " megabytes")) " MB): "
  ratio(what "CPU", name " cpu", name " baseline_cpu", 1.1, 1000, " ms")
  subtract("more", name " peak_mb", "empty peak_mb")
  row(what "memory over an empty inventory", shown(name " peak_mb", 1, " MB"), shown("empty peak_mb", 1, " MB"), "more", 8, " MB")
  ratio(what "CPU at ten times the size", name " tenfold_cpu", name " onefold_cpu", 11, 1000, " ms")
}
function variant(name, what) {
  if (!(name in ran)) return
  if (!variants++) print "\n| Setting | Queue empty | squeue p99 | sinfo p99 | apbasil calls per job | apkill runs | Timeouts |\n|---|---|---|---|---|---|---|"
  printf "| %s | %s | %s | %s | %s | %s | %d |\n", what, shown(name " empty", 1, " s"), shown(name " squeue_p99", 1000, " ms"),
    shown(name " sinfo_p99", 1000, " ms"), shown(name " calls_per_job", 1, ""), shown(name " apkill", 1, ""), most(name " timeouts")
}
function start(name, what) {
  printf "| %s | Start the jobs | %s | squeue p99 %s |\n", what, shown("start_" name " start", 1, " s"), shown("start_" name " squeue_p99", 1000, " ms")
}
function advice(    i, limits, name) {
  print "\n| Setting | Work | Time | Also |\n|---|---|---|---|"
  start("stock", "Slurm's default queue depth and interval, stock select/linear")
  start("default", "The same with ALPS")
  start("eager", "default_queue_depth=10000, sched_interval=1")
  start("sched_max_job_start", "The same, and sched_max_job_start=50")
  start("max_rpc_cnt", "The same, and max_rpc_cnt=20")
  split("200 50 30 5", limits, " ")
  for (i = 1; i <= 2; i++) {
    name = "max_resv_" limits[i]
    printf "| maxResv=%d | 400 jobs of 1 s on 200 nodes, 2 s clean-up | %s | RESERVEs per job %s |\n", limits[i], shown(name " empty", 1, " s"), shown(name " reserves_per_job", 1, "")
  }
  for (i = 3; i <= 4; i++) {
    name = "kill_wait_" limits[i]
    printf "| KillWait=%d | Cancel 200 jobs that ignore SIGTERM, 5 s clean-up | %s | squeue p99 %s |\n", limits[i], shown(name " empty", 1, " s"), shown(name " squeue_p99", 1000, " ms")
  }
}

END {
  print "| Work | Ours | Baseline | Result | Target | |\n|---|---|---|---|---|---|"
  if ("cancel_5" in ran) { cancel("Front-end mode: ", "cancel_5"); cancel("Login-node mode: ", "login_nodes") }
  if ("apkill" in ran) answers("ImprovedRelease=no: ", "apkill", "stock", 2)
  if ("site" in ran) { answers("Production: ", "site", "site_stock", 1.25); costs("Production: ", "site") }
  if ("cancel_20" in ran) {
    ratio("20 s clean-up: cancel, against sleeping stock", "cancel_20 empty", "modes_stock empty", 1.15, 1, " s", 20)
    answers("20 s clean-up: ", "cancel_20", "modes_stock", 1.25)
  }
  if ("short" in ran) ratio("Short jobs, against as many processes", "short empty", "short_wrapped empty", 1.2, 1, " s")
  if ("scale_20750" in ran) scale()
  if ("gap" in ran) {
    subtract("longer", "gap gap", "gap_stock gap")
    row("From a free node to its next job, over stock's gap", shown("gap gap", 1, " s"), shown("gap_stock gap", 1, " s"), "longer", 0.25, " s")
  }
  if ("slow" in ran) answers("Cancel 200, every call 1 s slower: ", "slow", "slow_stock", 1.5)
  if ("release_2075" in ran) {
    release(2075); release(20750)
    ratio("Release: CPU for ten times the work", "release_20750 cpu", "release_2075 cpu", 11, 1, " s")
  }
  if ("shared" in ran) {
    ratio("Notice a release, 200 waiting: mean lag", "shared lag", "pollers lag", 1, 1000, " ms")
    ratio("Notice a release: calls after the first RELEASE", "shared calls", "pollers calls", 0.05, 1, "")
  }
  if ("xc40" in ran) { parse("xc40"); parse("xk7") }
  if ("idle" in ran) {
    ratio("squeue on an empty queue", "idle squeue", "idle stock_squeue", 1.1, 1000, " ms")
    ratio("Scheduling pass, 2,000 nodes held", "idle pass", "idle_stock pass", 1.1, 1e6, " us")
  }
  cpu("stock", "Stock, jobs only sleep"); cpu("wrapped", "Stock, as many processes")
  cpu("cancel_5", "Front-end mode"); cpu("login_nodes", "Login-node mode")
  cpu("site_stock", "Production, stock"); cpu("site", "Production")
  cpu("short_wrapped", "Short jobs, stock"); cpu("short", "Short jobs")
  cpu("scale_stock_2075", "2,075 allocations, stock"); cpu("scale_2075", "2,075 allocations")
  cpu("scale_stock_20750", "20,750 allocations, stock"); cpu("scale_20750", "20,750 allocations")
  variant("modes_stock", "Stock select/linear")
  variant("no_wait", "ImprovedRelease=no, NoAPIDSignalOnKill=yes, 5 s")
  variant("apkill", "ImprovedRelease=no, NoAPIDSignalOnKill=no, 5 s")
  variant("cancel_20", "Defaults, 20 s clean-up")
  for (name in ran) if (name ~ /^waiters_/) { split(name, part, "_"); variant(name, "MaxStepdWaiters=" part[2] ", StepdReleaseTimeout=" part[3] ", 20 s") }
  if ("start_eager" in ran) advice()
  printf "\n%d targets met, %d undecided, %d missed.\n", verdicts["met"], verdicts["undecided"], verdicts["**missed**"]
}
