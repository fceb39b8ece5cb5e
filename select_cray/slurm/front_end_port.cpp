#include "select_cray/setup/sessions.hpp"

#include "select_cray/slurm/front_end_port.hpp"
#include "select_cray/slurm/job_environment.hpp"
#include "select_cray/slurm/job_request.hpp"
#include "select_cray/slurm/repairs.hpp"
#include "select_cray/slurm/sweep.hpp"

namespace select_cray {
namespace {

using Phase = JobRecord::Phase;

/// On a busy controller the queue of messages is never empty. A launch has left it by this age.
constexpr time_t kLaunchSeconds = 5;

job_record_t& record_of(JobId id) {
  auto* const job = find_job_record(id.value());
  if (job == nullptr) throw std::logic_error{"Slurm has no job " + batch_id_of(id)};
  return *job;
}

Phase phase_of(const job_record_t* job) {
  if (IS_JOB_COMPLETING(job)) return Phase::Completing;
  if (IS_JOB_PENDING(job)) return Phase::Pending;
  if (IS_JOB_SUSPENDED(job)) return Phase::Suspended;
  if (!IS_JOB_RUNNING(job)) return Phase::Over;
  return IS_JOB_CONFIGURING(job) ? Phase::Configuring : Phase::Running;
}

void change_suspension(JobId id, suspend_opts operation) {
  suspend_msg_t message{static_cast<std::uint16_t>(operation), id.value(), nullptr};
  // scontrol takes away a suspended job's priority and CPUs. Preemption does not.
  const bool as_command = operation == SUSPEND_JOB || record_of(id).priority == 0;
  job_suspend(nullptr, &message, slurm_conf.slurm_user_id, as_command, SLURM_PROTOCOL_VERSION);
  schedule_job_save();
}

}  // namespace

// A backup that hands back clears shutdown_time again. The thread that saves state exists only
// while a controller is in charge, and is started anew after a reconfigure that has failed.
bool FrontEndPort::in_control() const {
  return !retired_ && slurmctld_config.shutdown_time == 0 && slurmctld_config.thread_id_save != 0;
}

void FrontEndPort::log(Severity severity, const std::string& message) {
  log_to_slurm(severity, message);
}

void FrontEndPort::with_locks(Access access, const std::function<void()>& work) {
  const SlurmLock lock{access};
  work();
}

std::string FrontEndPort::name_of_user(std::uint32_t uid) { return select_cray::name_of_user(uid); }

bool FrontEndPort::is_foreign_session(std::uint32_t uid, basil::PaggId session,
                                      const std::string& host) {
  return select_cray::is_foreign_session(uid, session, host);
}

std::optional<JobRecord> FrontEndPort::find(JobId id) {
  const auto* const job = find_job_record(id.value());
  if (job == nullptr) return std::nullopt;
  return JobRecord{phase_of(job),
                   job->user_id,
                   job->batch_flag != 0,
                   nodes_.ids_of(job->node_bitmap),
                   ticket_of(*job),
                   job->details != nullptr && job->details->prolog_running != 0,
                   IS_JOB_COMPLETE(job),
                   std::chrono::seconds{std::max<time_t>(0, time(nullptr) - job->end_time)},
                   IS_JOB_FAILED(job) && job->kill_on_node_fail != 0};
}

JobRequest FrontEndPort::request_of(JobId id) {
  auto& job = record_of(id);
  JobRequest request{shape_of(job), describe_nodes(job.node_bitmap)};
  if (job.batch_flag == 0) {
    request.session = container_named_by(job).value_or(basil::PaggId{job.alloc_sid});
    request.submit_host = job.alloc_node != nullptr ? job.alloc_node : "";
  }
  return request;
}

std::vector<JobId> FrontEndPort::jobs_on_nodes() {
  std::vector<JobId> jobs;
  for_each_job([&](job_record_t& job) {
    if (const auto phase = phase_of(&job); phase != Phase::Pending && phase != Phase::Over)
      jobs.emplace_back(job.job_id);
  });
  return jobs;
}

// A front end's registration sets time_last_active for each job that it has.
void FrontEndPort::reopen_prolog(JobId id) {
  auto& job = record_of(id);
  job.time_last_active = 0;
  job_state_set_flag(&job, JOB_CONFIGURING);
  job.details->prolog_running = 1;
}

ScriptReport FrontEndPort::script_report(JobId id) {
  const auto& job = record_of(id);
  if (job.front_end_ptr != nullptr && job.front_end_ptr->slurmd_start_time == 0)
    return ScriptReport::NotYet;
  return job.time_last_active != 0 ? ScriptReport::Present : ScriptReport::Absent;
}

bool FrontEndPort::launch_has_left(JobId id) {
  const auto* const step = batch_step_of(record_of(id));
  return step == nullptr || time(nullptr) - step->start_time > kLaunchSeconds ||
         (retry_list_size() == 0 && get_agent_count() == 0);
}

void FrontEndPort::set_ticket(JobId id, const std::optional<basil::Ticket>& ticket) {
  select_cray::set_ticket(record_of(id), ticket);
  schedule_job_save();
}

void FrontEndPort::set_reason(JobId id, const std::string& reason, bool tell_user) {
  select_cray::set_reason(record_of(id), reason);
  if (tell_user) tell_owner(record_of(id), reason);
}

void FrontEndPort::hand_over(JobId id, basil::Ticket ticket) {
  auto& job = record_of(id);
  const bool accounted = ticket.reservation && !IS_JOB_COMPLETING((&job));
  if (accounted) ticket.unprofiled = runtime_->accounting().unprofiled(profile_asked_by(job));
  select_cray::set_ticket(job, ticket);
  export_reservation(job, ticket.reservation);
  if (accounted) begin_accounting(job);
}

// Slurm's callback for the end of a prolog takes the locks for each job. This does the same work
// under the locks that we hold, and so does end_epilog().
void FrontEndPort::end_prolog(JobId id, PrologEnd how) {
  auto& job = record_of(id);
  if (how == PrologEnd::AlreadyLaunched) mark_as_launched(job);
  if (how == PrologEnd::Launch && runs_before_other_prologs()) prep_g_prolog_slurmctld(&job);
  // Whichever prolog ends last launches the job, and the launch needs our repairs.
  if (how == PrologEnd::Launch && job.batch_flag != 0 && job.prep_prolog_cnt > 1) {
    in_site_prolog_.insert(id);
  } else {
    leave_prolog(job, how == PrologEnd::JobEnded);
  }
}

void FrontEndPort::resume_launch(JobId id) {
  auto& job = record_of(id);
  if (job.prep_prolog_cnt <= 1 && in_site_prolog_.erase(id) > 0) leave_prolog(job, false);
}

void FrontEndPort::leave_prolog(job_record_t& job, bool job_has_ended) {
  if (!job_has_ended) allow_time_to_start(job, time(nullptr));
  if (job.prep_prolog_cnt > 0) --job.prep_prolog_cnt;
  if (job.prep_prolog_cnt > 0) return;
  if (std::exchange(job.prep_prolog_failed, false) && !job_has_ended &&
      job_requeue(slurm_conf.slurm_user_id, job.job_id, nullptr, false, 0) != SLURM_SUCCESS) {
    refuse(job, "PrologSlurmctld failed");
  }
  const FrontEndAsFirstNode alias{job};
  prolog_running_decr(&job);
  take_batch_step_off_nodes(job);
}

// The node itself is only drained, so that it returns when ALPS has it up again.
void FrontEndPort::fail_node(JobId id, NodeId node) {
  auto& job = record_of(id);
  const node_record_t* const dead = nodes_.record_of(node);
  if (dead == nullptr) return;
  if (IS_JOB_COMPLETING((&job))) {
    // ALPS may have given no inventory for a long time.
    if (std::chrono::seconds{time(nullptr) - job.end_time} < kLongestDoubt)
      blame_failure_on(job, *dead);
  } else {
    take_batch_step_off_nodes(job);
    kill_running_job_by_node_name(dead->name);
  }
  schedule_job_save();
}

void FrontEndPort::requeue(JobId id, bool hold, const std::string& reason) {
  auto& job = record_of(id);
  // --no-requeue guards against running a script twice, and this one has not run.
  const auto may_requeue = std::exchange(job.details->requeue, 1);
  const int code = job_requeue(slurm_conf.slurm_user_id, job.job_id, nullptr, false,
                               hold ? JOB_REQUEUE_HOLD : 0);
  job.details->requeue = may_requeue;
  if (code != SLURM_SUCCESS) return refuse(job, reason);
  select_cray::set_reason(job, reason);
}

void FrontEndPort::end_epilog(JobId id, bool never_launched) {
  auto& job = record_of(id);
  if (in_site_prolog_.erase(id) > 0) leave_prolog(job, true);
  if (never_launched) unrun_.insert(id);
  victims_.forget(job);
  recount_jobs_on(job.node_bitmap);
  if (job.prep_epilog_cnt > 0) --job.prep_epilog_cnt;
  if (job.prep_epilog_cnt > 0) return;
  job.epilog_running = false;
  if (job.node_cnt == 0 && IS_JOB_COMPLETING((&job))) {
    cleanup_completing(&job);
    batch_requeue_fini(&job);
  }
}

void FrontEndPort::suspend(JobId id) { change_suspension(id, SUSPEND_JOB); }

void FrontEndPort::resume(JobId id) { change_suspension(id, RESUME_JOB); }

void FrontEndPort::restrict_nodes(const Restrictions& restrictions) {
  hardware_ = restrictions.hardware;
  allotment_ = restrictions.allotment;
  nodes_.apply_drains(restrictions);
  queue_job_scheduler();
  if (restrictions.closed.empty() && !gate().holds().closed().empty()) clear_reasons_for_closure();
}

}  // namespace select_cray
