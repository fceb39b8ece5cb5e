#include <csignal>

#include "select_cray/slurm/repairs.hpp"
#include "select_cray/slurm/sweep.hpp"

namespace select_cray {
namespace {

bool awaits_nodes(const job_record_t& job) {
  return IS_JOB_PENDING((&job)) &&
         (job.state_reason == WAIT_RESOURCES || job.state_reason == WAIT_PRIORITY);
}

// The signal that Slurm has sent to a running job's steps, and that its applications have not had.
// It marks that signal as sent in `ticket`.
std::optional<int> take_due_signal(const job_record_t& job, basil::Ticket& ticket) {
  if (!IS_JOB_RUNNING((&job)) || !ticket.reservation || ticket.switched ||
      ticket.launch != basil::Ticket::Launch::Settled) {
    return std::nullopt;
  }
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

bool needs_change(job_record_t& job, const Gate& gate) {
  return batch_step_needs_repair(job) || kill_would_be_repeated(job) || has_unnoted_signal(job) ||
         is_waiting_het_job(job) ||
         (!gate.holds().closed().empty() && awaits_nodes(job) && job.state_desc == nullptr);
}

void change(job_record_t& job, Gate& gate) {
  take_batch_step_off_nodes(job);  // One that a restart has made.
  put_off_repeated_kill(job);
  if (is_waiting_het_job(job)) {
    const std::string reason =
        "ALPS gives a job script one reservation, so heterogeneous jobs are not supported";
    log_to_slurm(Severity::Info, "job " + std::to_string(job.job_id) + ": " + reason);
    refuse(job, reason);
  } else if (has_unnoted_signal(job)) {
    auto ticket = ticket_of(job).value();
    const auto signal = take_due_signal(job, ticket);
    set_ticket(job, ticket);
    schedule_job_save();
    if (signal) gate.signal(JobId{job.job_id}, *signal);
  } else if (awaits_nodes(job)) {
    set_reason(job, gate.holds().closed());
  }
}

}  // namespace

void sweep(SlurmPort& slurm, Gate& gate) {
  std::vector<std::uint32_t> to_change;
  slurm.with_locks(SlurmPort::Access::Read, [&] {
    if (!slurm.in_control()) return;
    for_each_job([&](job_record_t& job) {
      if (needs_change(job, gate)) to_change.push_back(job.job_id);
    });
  });
  if (to_change.empty()) return;
  slurm.with_locks(SlurmPort::Access::Write, [&] {
    for (const auto id : to_change) {
      auto* const job = slurm.in_control() ? find_job_record(id) : nullptr;
      if (job != nullptr && needs_change(*job, gate)) change(*job, gate);
    }
  });
}

void clear_reasons_for_closure() {
  for_each_job([](job_record_t& job) {
    if (awaits_nodes(job) && xstrncmp(job.state_desc, "ALPS", 4) == 0) set_reason(job, "");
  });
}

}  // namespace select_cray
