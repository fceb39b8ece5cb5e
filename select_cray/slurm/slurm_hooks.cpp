#include "select_cray/setup/slurm_setup.hpp"

#include "select_cray/accounting/capmc.hpp"
#include "select_cray/slurm/accounting_records.hpp"
#include "select_cray/slurm/job_environment.hpp"
#include "select_cray/slurm/job_request.hpp"
#include "select_cray/slurm/repairs.hpp"
#include "select_cray/slurm/slurm_bridge.hpp"

namespace select_cray {
namespace {

using Cause = NodeHolds::Cause;

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

std::string conf_path(const char* name) {
  char* path = get_extra_conf_path(const_cast<char*>(name));
  std::string result = text_of(path);
  xfree(path);
  return result;
}

}  // namespace

SlurmBridge::SlurmBridge(const prep_callbacks_t& callbacks) : callbacks_{callbacks} {
  auto problem = nodes_.problem();
  if (callbacks.prolog_slurmctld == nullptr)
    problem = "PrEpPlugins in slurm.conf must include prep/cray";
  const auto plugstack =
      slurm_conf.plugstack != nullptr ? slurm_conf.plugstack : conf_path("plugstack.conf");
  runtime_ = std::make_unique<Runtime>(
      *this, RuntimeOptions{
                 .cray_conf = conf_path("cray.conf"),
                 .nodes = nodes_.all(),
                 .kill_wait = std::chrono::seconds{slurm_conf.kill_wait},
                 .check_setup =
                     [problem, plugstack] {
                       return problem.empty() ? missing_stepd_hooks(plugstack) : problem;
                     },
                 .each_second = [this] { sweep(); },
                 .accounting = {text_of(slurm_conf.state_save_location) + "/cray_accounting",
                                profile_writer_path(),
                                [this](const Attempt& attempt) { return record_energy(attempt); }},
             });
  assume_front_end_versions();
  trust_configured_gres();
  std::set<JobId> on_nodes;
  for_each_job([&](job_record_t& job) {
    if (!IS_JOB_RUNNING((&job)) && !IS_JOB_SUSPENDED((&job)) && !IS_JOB_COMPLETING((&job))) return;
    on_nodes.emplace(job.job_id);
    restore(job);
  });
  runtime_->post([this, on_nodes](Controller&) { runtime_->accounting().end_all_but(on_nodes); });
}

void SlurmBridge::restore(job_record_t& job) {
  const JobId id{job.job_id};
  if (IS_JOB_CONFIGURING((&job)) || IS_JOB_COMPLETING((&job))) restored_.insert(id);
  if (IS_JOB_COMPLETING((&job))) complete_all_nodes_again(job);
  keep_batch_step(job);
  const auto ticket = ticket_of(job);
  if (ticket) export_reservation(job, ticket->reservation);
  if (!ticket || !ticket->reservation || restored_.contains(id)) return;

  // Slurm has not built the job's bitmap yet.
  bitstr_t* bitmap = nullptr;
  node_name2bitmap(job.nodes, true, &bitmap, nullptr);
  const auto nodes = nodes_.ids_of(bitmap);
  FREE_NULL_BITMAP(bitmap);
  runtime_->post([this, attempt = attempt_of(job, nodes, static_cast<double>(job.start_time)),
                  asked = profile_asked_by(job)](Controller&) mutable {
    attempt.user = name_of_user(attempt.uid);
    runtime_->accounting().begin(attempt, asked);
  });
  if (!ticket->switched) return;
  if (IS_JOB_SUSPENDED((&job))) holds_.hold(id, Cause::Suspending, nodes);
  post_switch(job, IS_JOB_SUSPENDED((&job)) ? basil::SwitchAction::Out : basil::SwitchAction::In);
}

void SlurmBridge::retire() {
  retired_ = true;
  runtime_->stop();
}

bool SlurmBridge::mask(job_record_t& job, bitstr_t* nodes) {
  const std::lock_guard lock{mask_mutex_};
  if (retired_) return false;
  if (!holds_.closed().empty() || job.het_job_id != 0) {
    // Slurm will overwrite any reason that we give now, so give it once the locks are free.
    if (!sweep_posted_.exchange(true)) runtime_->post([this](Controller&) { sweep(); });
    return false;
  }
  bit_and(nodes, nodes_.allowed(holds_));
  return job.details->req_node_bitmap == nullptr ||
         bit_super_set(job.details->req_node_bitmap, nodes) != 0;
}

bool SlurmBridge::begin(job_record_t& job) {
  export_reservation(job, std::nullopt);
  if (!hardware_ || job.job_resrcs == nullptr) return false;
  export_layout(job, plan_nodes(shape_of(job), describe_nodes(job.job_resrcs->node_bitmap),
                                *hardware_, allotment_));
  return true;
}

bool SlurmBridge::prolog(job_record_t& job) {
  const JobId id{job.job_id};
  // Slurm calls from a new thread, which a cancel can overtake.
  if (!IS_JOB_RUNNING((&job)) || !in_prolog_.insert(id).second) return false;
  set_ticket(job, std::nullopt);

  JobStart start{id, "", nodes_.ids_of(job.node_bitmap), shape_of(job),
                 describe_nodes(job.node_bitmap)};
  if (job.batch_flag == 0) start.session = basil::PaggId{job.alloc_sid};
  start.restored = restored_.erase(id) > 0;
  if (start.restored && job.batch_flag != 0) {
    job.time_last_active = 0;  // Slurm sets it if the front end reports the job.
    maybe_launched_.insert(id);
  }
  runtime_->post([start = std::move(start), uid = job.user_id](Controller& controller) mutable {
    start.user = name_of_user(uid);
    controller.job_starting(std::move(start));
  });
  return true;
}

bool SlurmBridge::epilog(job_record_t& job) {
  const JobId id{job.job_id};
  if (!in_epilog_.insert(id).second) return false;

  JobEnd end{id, "", nodes_.ids_of(job.node_bitmap)};
  if (const auto ticket = ticket_of(job)) end.reservation = ticket->reservation;
  end.has_stepd = job.batch_flag != 0;
  const bool restored = restored_.erase(id) > 0;
  end.never_asked = end.nodes.empty() || (!restored && job.details->prolog_running != 0);
  // Only for a restored job: end_time is rounded, and a time limit is noticed late.
  if (restored) end.ago = std::chrono::seconds{std::max<time_t>(0, time(nullptr) - job.end_time)};
  if (job.front_end_ptr != nullptr && IS_NODE_DOWN(job.front_end_ptr)) lost_front_end_.insert(id);
  holds_.hold(id, Cause::Ended, end.nodes);
  holds_.drop(id, Cause::Suspending);
  const double when = unix_now() - basil::to_seconds(end.ago);
  runtime_->post([this, when, end = std::move(end)](Controller& controller) {
    controller.job_ended(end);
    runtime_->accounting().end(end.id, when);
  });
  return true;
}

bool SlurmBridge::suspend(job_record_t& job) {
  auto ticket = ticket_of(job);
  if (in_prolog_.contains(JobId{job.job_id})) return false;
  if (!ticket || !ticket->reservation) return true;
  ticket->switched = true;
  set_ticket(job, ticket);
  holds_.hold(JobId{job.job_id}, Cause::Suspending, nodes_.ids_of(job.node_bitmap));
  post_switch(job, basil::SwitchAction::Out);
  return true;
}

bool SlurmBridge::resume(job_record_t& job) {
  holds_.drop(JobId{job.job_id}, Cause::Suspending);
  post_switch(job, basil::SwitchAction::In);
  return true;
}

void SlurmBridge::post_switch(job_record_t& job, basil::SwitchAction action) {
  const auto reservation = ticket_of(job).value_or(basil::Ticket{}).reservation;
  if (!reservation || undoing_switch_) return;
  runtime_->post(
      [id = JobId{job.job_id}, reservation = *reservation, action](Controller& controller) {
        controller.running_jobs().switch_job(id, reservation, action);
      });
}

void SlurmBridge::give_up_node(job_record_t& job, node_record_t& node) {
  if (const auto id = node_id_in(node.name)) holds_.hold(JobId{job.job_id}, Cause::Ended, {*id});
}

}  // namespace select_cray
