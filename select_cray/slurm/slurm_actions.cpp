#include <csignal>

#include "select_cray/accounting/capmc.hpp"
#include "select_cray/slurm/accounting_records.hpp"
#include "select_cray/slurm/job_environment.hpp"
#include "select_cray/slurm/repairs.hpp"
#include "select_cray/slurm/slurm_bridge.hpp"

namespace select_cray {
namespace {

using Cause = NodeHolds::Cause;
using Access = SlurmLock::Access;

void tell_user(job_record_t& job, std::string message) { srun_user_message(&job, message.data()); }

bool awaits_nodes(const job_record_t& job) {
  return IS_JOB_PENDING((&job)) &&
         (job.state_reason == WAIT_RESOURCES || job.state_reason == WAIT_PRIORITY);
}

// The signal that Slurm has sent to a running job's steps, and that its applications have not had.
// It marks that signal as sent in `ticket`.
std::optional<int> take_due_signal(const job_record_t& job, basil::Ticket& ticket) {
  if (!IS_JOB_RUNNING((&job)) || !ticket.reservation) return std::nullopt;
  const bool victim = job.preempt_time != 0 && !std::exchange(ticket.warned, true);
  const bool signal_sent =
      (job.warn_flags & WARN_SENT) != 0 && !std::exchange(ticket.signalled, true);
  if (signal_sent && (job.warn_flags & KILL_JOB_BATCH) == 0) return job.warn_signal;
  // With PreemptParameters=send_user_signal, the job's own signal takes the place of SIGTERM.
  return victim && !signal_sent ? std::optional{SIGTERM} : std::nullopt;
}

bool has_unnoted_signal(const job_record_t& job) {
  if (job.preempt_time == 0 && (job.warn_flags & WARN_SENT) == 0) return false;
  const auto ticket = ticket_of(job).value_or(basil::Ticket{});
  auto noted = ticket;
  take_due_signal(job, noted);
  return noted != ticket;
}

bool is_waiting_het_job(const job_record_t& job) {
  return job.het_job_id != 0 && IS_JOB_PENDING((&job));
}

}  // namespace

void SlurmBridge::with_job(JobId id, const std::function<void(job_record_t&)>& action) {
  const SlurmLock lock{Access::Write};
  if (auto* job = retired_ ? nullptr : find_job_record(id.value())) action(*job);
}

std::map<JobId, JobFacts> SlurmBridge::look_up(const std::vector<JobId>& jobs) {
  std::map<JobId, JobFacts> facts;
  std::map<uid_t, std::vector<JobId>> by_owner;
  {
    const SlurmLock lock{Access::Read};
    if (retired_) return facts;
    for (const JobId id : jobs) {
      auto* job = find_job_record(id.value());
      if (job == nullptr) continue;
      by_owner[job->user_id].push_back(id);
      auto& fact =
          facts[id] = {"", IS_JOB_RUNNING(job) || IS_JOB_SUSPENDED(job) || in_epilog_.contains(id)};
      if (!fact.allocated) continue;
      fact.reservation = ticket_of(*job).value_or(basil::Ticket{}).reservation;
      fact.nodes = nodes_.ids_of(job->node_bitmap);
    }
  }
  for (const auto& [uid, owned] : by_owner) {
    const auto name = name_of_user(uid);
    for (const JobId id : owned) facts[id].user = name;
  }
  return facts;
}

// Slurm's callbacks take the locks themselves.
void SlurmBridge::end_prolog(JobId id) { callbacks_.prolog_slurmctld(0, id.value(), false); }

void SlurmBridge::launch(JobId id, const basil::Ticket& ticket) {
  std::optional<Attempt> attempt;
  std::optional<basil::ProfileSeries> asked;
  with_job(id, [&](job_record_t& job) {
    set_ticket(job, ticket);
    export_reservation(job, ticket.reservation);
    if (in_epilog_.contains(id) || !ticket.reservation) return;
    attempt = attempt_of(job, nodes_.ids_of(job.node_bitmap), unix_now());
    asked = profile_asked_by(job);
  });
  auto amended = ticket;
  if (attempt) attempt->user = name_of_user(attempt->uid);
  if (attempt) amended.unprofiled = runtime_->accounting().begin(std::move(*attempt), asked);
  if (amended != ticket) with_job(id, [&](job_record_t& job) { set_ticket(job, amended); });
  let_run(id);
}

bool SlurmBridge::record_energy(const Attempt& attempt) {
  {
    // Until the job has completed, its batch step may still end and overwrite the TRES.
    const SlurmLock lock{Access::Read};
    if (retired_) return false;
    const auto* job = find_job_record(attempt.job);
    if (job != nullptr && job->db_index == attempt.db_index && IS_JOB_COMPLETING(job)) return false;
  }
  send_energy(attempt);
  return true;
}

void SlurmBridge::let_run(JobId id) {
  bool awaited = false;
  with_job(id, [&](job_record_t& job) {
    launch_deferred_.erase(id);
    if (in_epilog_.contains(id)) return;
    // A second launch would end the script that is running. The front end knows whether one is.
    if (maybe_launched_.contains(id)) {
      if (job.front_end_ptr != nullptr && job.front_end_ptr->slurmd_start_time == 0) {
        launch_deferred_.insert(id);
        return;
      }
      if (job.time_last_active != 0) mark_as_launched(job);
      maybe_launched_.erase(id);
    }
    set_reason(job, "");
    // A front end's registration ends any batch job that it lacks and that was last heard of 5 s
    // ago.
    job.time_last_active = time(nullptr);
    if (in_prolog_.contains(id) && runs_before_other_prologs()) prep_g_prolog_slurmctld(&job);
    awaited = in_prolog_.erase(id) > 0;
  });
  if (!awaited) return;
  end_prolog(id);
  with_job(id, take_batch_step_off_nodes);
  schedule_job_save();
}

void SlurmBridge::refuse(job_record_t& job, const std::string& reason) {
  tell_user(job, reason);
  job_signal(&job, SIGKILL, 0, slurm_conf.slurm_user_id, false);
  job.state_reason = FAIL_LAUNCH;
  set_reason(job, reason);
}

// The prolog stays open until finish(), which keeps Slurm from launching in the meantime.
void SlurmBridge::put_back(JobId id, PutBack how, const std::string& reason) {
  with_job(id, [&](job_record_t& job) {
    if (in_epilog_.contains(id)) return;
    // --no-requeue guards against running a script twice, and this one has not run.
    const auto may_requeue = std::exchange(job.details->requeue, 1);
    const int code = job_requeue(slurm_conf.slurm_user_id, job.job_id, nullptr, false,
                                 how == PutBack::Hold ? JOB_REQUEUE_HOLD : 0);
    job.details->requeue = may_requeue;
    if (code != SLURM_SUCCESS) return refuse(job, reason);
    put_back_.insert(id);
    set_reason(job, reason);
  });
}

void SlurmBridge::explain_wait(JobId id, const std::string& reason) {
  with_job(id, [&](job_record_t& job) {
    if (!in_epilog_.contains(id)) set_reason(job, reason);
  });
}

void SlurmBridge::finish(JobId id) {
  bool in_prolog = false;
  bool in_epilog = false;
  bool was_put_back = false;
  {
    const SlurmLock lock{Access::Write};
    if (retired_) return;
    if (auto* job = find_job_record(id.value())) {
      set_ticket(*job, std::nullopt);
      if (lost_front_end_.contains(id)) recount_jobs_on(job->node_bitmap);
    }
    holds_.drop(id, Cause::Ended);
    for (auto* notes : {&undone_, &maybe_launched_, &launch_deferred_, &lost_front_end_})
      notes->erase(id);
    in_prolog = in_prolog_.erase(id) > 0;
    in_epilog = in_epilog_.erase(id) > 0;
    was_put_back = put_back_.erase(id) > 0;
  }
  if (in_prolog) end_prolog(id);
  if (in_epilog) callbacks_.epilog_slurmctld(0, id.value(), false);
  if (was_put_back) {
    // Slurm delays a requeued job until its launch credential expires, but it never had one.
    with_job(id, [](job_record_t& job) {
      if (IS_JOB_PENDING((&job))) job.details->begin_time = time(nullptr) + 1;
    });
  }
  schedule_job_save();
  queue_job_scheduler();
}

void SlurmBridge::switched(JobId id, basil::SwitchAction action,
                           const std::optional<std::string>& failure) {
  const bool out = action == basil::SwitchAction::Out;
  with_job(id, [&](job_record_t& job) {
    // If the job has moved on, news of that is on its way to the core.
    if (out ? !IS_JOB_SUSPENDED((&job)) : !IS_JOB_RUNNING((&job))) return;
    const bool was_undoing = undone_.erase(id) > 0 && !out;
    auto ticket = ticket_of(job);
    if (!failure) {
      if (ticket) ticket->switched = out;
      set_ticket(job, ticket);
      if (!was_undoing) set_reason(job, "");
      holds_.drop(id, Cause::Suspending);
      return queue_job_scheduler();
    }
    // A failed SWITCH OUT may yet take effect, so it is undone in ALPS too. After a failed SWITCH
    // IN there is nothing to undo, and the nodes stay held.
    suspend_msg_t undo{static_cast<std::uint16_t>(out ? RESUME_JOB : SUSPEND_JOB), job.job_id,
                       nullptr};
    if (was_undoing) return;
    if (out) undone_.insert(id);
    undoing_switch_ = !out;
    job_suspend(nullptr, &undo, slurm_conf.slurm_user_id, true, SLURM_PROTOCOL_VERSION);
    undoing_switch_ = false;
    set_reason(job, *failure);
    tell_user(job, *failure);
  });
}

void SlurmBridge::set_restrictions(const Restrictions& restrictions) {
  const SlurmLock lock{Access::Write};
  if (retired_) return;
  const bool reopened = !holds_.closed().empty() && restrictions.closed.empty();
  holds_.set_restrictions(restrictions);
  hardware_ = restrictions.hardware;
  allotment_ = restrictions.allotment;
  nodes_.apply_drains(restrictions);
  if (reopened) {
    for_each_job([](job_record_t& job) {
      if (awaits_nodes(job) && xstrncmp(job.state_desc, "ALPS", 4) == 0) set_reason(job, "");
    });
  }
  queue_job_scheduler();
}

bool SlurmBridge::needs_tending(job_record_t& job) const {
  return batch_step_needs_repair(job) || has_unnoted_signal(job) || is_waiting_het_job(job) ||
         (!holds_.closed().empty() && awaits_nodes(job) && job.state_desc == nullptr);
}

void SlurmBridge::tend(job_record_t& job) {
  take_batch_step_off_nodes(job);  // One that a restart or PrologSlurmctld's end has made.
  if (is_waiting_het_job(job)) {
    const std::string reason =
        "ALPS gives a job script one reservation, so heterogeneous jobs are not supported";
    log(Severity::Info, "job " + std::to_string(job.job_id) + ": " + reason);
    refuse(job, reason);
  } else if (has_unnoted_signal(job)) {
    auto ticket = ticket_of(job).value();
    const auto signal = take_due_signal(job, ticket);
    set_ticket(job, ticket);
    schedule_job_save();
    if (!signal) return;
    runtime_->post([id = JobId{job.job_id}, reservation = *ticket.reservation, signal](
                       Controller& core) { core.running_jobs().warn(id, reservation, *signal); });
  } else if (awaits_nodes(job)) {
    set_reason(job, holds_.closed());
  }
}

// Slurm has no hook for the start of a grace period, for a submission, or for a job's reason.
void SlurmBridge::sweep() {
  sweep_posted_ = false;
  for (const JobId id : std::set{launch_deferred_}) let_run(id);
  std::vector<std::uint32_t> needy;
  {
    const SlurmLock lock{Access::Read};
    if (retired_) return;
    for_each_job([&](job_record_t& job) {
      if (needs_tending(job)) needy.push_back(job.job_id);
    });
  }
  if (needy.empty()) return;
  const SlurmLock lock{Access::Write};
  for (const auto id : needy) {
    if (auto* job = retired_ ? nullptr : find_job_record(id); job != nullptr && needs_tending(*job))
      tend(*job);
  }
}

}  // namespace select_cray
