# Reads "case name value" lines, and prints Markdown tables of medians, spreads and ratios.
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
function row(what, ours, base, figure, limit, form) {
  if (figure > limit) missed++
  printf "| %s | %s | %s | " form " | " form " | %s |\n", what, ours, base, figure, limit, figure <= limit ? "met" : "**missed**"
}
function ratio(what, key, base, limit, scale, unit, allowance) {
  row(what, shown(key, scale, unit), shown(base, scale, unit), (median(key) - allowance) / median(base), limit, "%.2f x")
}
function bounded(what, key, limit) { row(what, shown(key, 1, ""), "-", most(key), limit, "%.3g") }
function answers(what, name, base) {
  ratio(what "squeue p99", name " squeue_p99", base " squeue_p99", 1.5, 1000, " ms")
  ratio(what "sinfo p99", name " sinfo_p99", base " sinfo_p99", 1.5, 1000, " ms")
}
function cancel(delay,    name, what) {
  name = "cancel_" delay; what = "Cancel, " delay " s clean-up: "
  ratio(what "queue empty (ratio less the clean-up)", name " empty", "stock empty", 1.15, 1, " s", delay)
  answers(what, name, "stock")
  bounded(what "apbasil calls per job", name " calls_per_job", 3)
  row(what "timeouts, apkills, full inventories, unresponsive front ends, leaks", "-", "-",
      most(name " timeouts") + most(name " apkill") + most(name " inventories") + most(name " unresponsive") + most(name " leaked"), 0, "%d")
}
function release(size) {
  ratio("Release " size " (ratio less 1 s clean-up)", "release_" size " wall", "launch_" size " wall", 1.5, 1, " s", 1)
  bounded("Release " size ": calls each", "release_" size " calls_each", 1.25)
}
function parse(name,    what) {
  what = "Parse " name " (" digits(median(name " megabytes")) " MB): "
  ratio(what "CPU", name " cpu", name " baseline_cpu", 1.15, 1000, " ms")
  row(what "memory over an empty inventory", shown(name " peak_mb", 1, " MB"), shown("empty peak_mb", 1, " MB"),
      median(name " peak_mb") - median("empty peak_mb"), 8, "%.1f MB")
  ratio(what "CPU at ten times the size", name " tenfold_cpu", name " cpu", 11, 1000, " ms")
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
  if ("cancel_5" in ran) { cancel(5); cancel(20); ratio("Start the jobs", "cancel_5 start", "stock start", 1.25, 1, " s") }
  if ("slow" in ran) answers("Cancel 200, every call 1 s slower: ", "slow", "slow_stock")
  if ("release_2075" in ran) {
    release(2075); release(20750)
    ratio("Release: CPU for ten times the work", "release_20750 cpu", "release_2075 cpu", 11, 1, " s")
  }
  if ("shared" in ran) {
    ratio("Notice a release, 200 waiting: mean lag", "shared lag", "pollers lag", 1, 1000, " ms")
    row("Notice a release: calls after the first RELEASE", shown("shared calls", 1, ""), shown("pollers calls", 1, ""),
        median("shared calls") / median("pollers calls"), 0.05, "%.3f x")
  }
  if ("xc40" in ran) { parse("xc40"); parse("xk7") }
  if ("idle" in ran) {
    ratio("squeue on an empty queue", "idle squeue", "idle stock_squeue", 1.1, 1000, " ms")
    ratio("Scheduling pass, 2,000 nodes held", "idle pass", "idle_stock pass", 1.1, 1e6, " us")
  }
  variant("stock", "Stock select/linear")
  variant("wrapped", "Stock, with one more process in each job")
  variant("cancel_5", "Defaults, 5 s clean-up")
  variant("no_wait", "ImprovedRelease=no, NoAPIDSignalOnKill=yes, 5 s")
  variant("apkill", "ImprovedRelease=no, NoAPIDSignalOnKill=no, 5 s")
  variant("cancel_20", "Defaults, 20 s clean-up")
  for (name in ran) if (name ~ /^waiters_/) { split(name, part, "_"); variant(name, "MaxStepdWaiters=" part[2] ", StepdReleaseTimeout=" part[3] ", 20 s") }
  if ("start_eager" in ran) advice()
  printf "\n%d targets missed.\n", missed
}
