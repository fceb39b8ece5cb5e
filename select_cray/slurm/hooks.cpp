// How SlurmctldPort starts, and the hooks that are more than a call of the gate.
#include <unistd.h>

#include "select_cray/setup/slurm_setup.hpp"

#include "select_cray/slurm/configless.hpp"
#include "select_cray/slurm/job_environment.hpp"
#include "select_cray/slurm/job_request.hpp"
#include "select_cray/slurm/library_directory.hpp"
#include "select_cray/slurm/loaded_settings.hpp"
#include "select_cray/slurm/slurmctld_port.hpp"

namespace select_cray {
namespace {

bool has_required_nodes(const job_record_t& job, bitstr_t* nodes) {
  return job.details->req_node_bitmap == nullptr ||
         bit_super_set(job.details->req_node_bitmap, nodes) != 0;
}

Duration suspend_grace() {
  return std::chrono::seconds{
      number_after("suspend_grace_time=", slurm_conf.preempt_params).value_or(2)};
}

// No topology is "default" in Slurm 24.11 and "flat" in 26.05, where topology.yaml overrides it.
bool has_topology() {
  const auto plugin = text_of(slurm_conf.topology_plugin);
  return (plugin != "topology/default" && plugin != "topology/flat") ||
         access(conf_path("topology.yaml").c_str(), F_OK) == 0;
}

// With TopologyParam=RoutePart or RouteTree, slurmctld looks for login nodes in its partitions or
// switches when it sends them a message, and stops.
void turn_off_routing() {
  char*& parameters = slurm_conf.topology_param;
  for (const char* word : {"RoutePart", "RouteTree"}) {
    while (char* const found = xstrcasestr(parameters, word)) {
      const auto size = std::strlen(word);
      const char* const rest = found + size + (found[size] == ',' ? 1 : 0);
      std::memmove(found, rest, std::strlen(rest) + 1);
    }
  }
}

}  // namespace

void SlurmctldPort::start(bool has_prep) {
  prepare_nodes();
  auto problem = nodes_.emplace().problem();
  if (!has_prep) problem = "PrEpPlugins in slurm.conf must include prep/cray";
  for (const auto& objection : objections_to(loaded_settings())) {
    log_to_slurm(objection.refused ? Severity::Error : Severity::Info,
                 "slurm.conf: " + objection.message);
    if (objection.stops_jobs) problem = objection.message;
  }
  const auto plugstack =
      slurm_conf.plugstack != nullptr ? slurm_conf.plugstack : conf_path("plugstack.conf");
  runtime_ = std::make_unique<Runtime>(
      *this,
      RuntimeOptions{
          .cray_conf = conf_path("cray.conf"),
          .nodes = nodes_->all(),
          .books = books_,
          .accounting_directory = text_of(slurm_conf.state_save_location) + "/cray_accounting",
          .profile_writer = library_directory() / "cray-profile-writer",
          .kill_wait = std::chrono::seconds{slurm_conf.kill_wait},
          .suspend_grace = suspend_grace(),
          .check_setup =
              [problem, plugstack] {
                return problem.empty() ? missing_stepd_hooks(plugstack) : problem;
              },
          .restore_accounting = [this](Accounting& fresh) { restore_accounting(fresh); },
          .each_second =
              [this] {
                sweep();
                hasten_unrun_jobs();
              },
          .write_lock_use = SlurmLock::use_so_far,
      });
  turn_off_routing();
  has_topology_ = has_topology();
  // Slurm would count the job's login node among the nodes that it keeps.
  if (!login_nodes().empty() &&
      xstrcasestr(slurm_conf.sched_params, "disable_job_shrink") == nullptr) {
    const auto others = text_of(slurm_conf.sched_params);
    replace_text(slurm_conf.sched_params,
                 others + (others.empty() ? "" : ",") + "disable_job_shrink");
  }
  hand_out_cray_conf();
  // A new cluster's first save logs errors for the missing file. Otherwise its first job would
  // cause them.
  schedule_job_save();
  for (const JobId id : jobs_on_nodes()) {
    auto& job = *find_job_record(id.value());
    prepare_job(job);
    if (IS_JOB_COMPLETING((&job)) && job.preempt_time != 0) victims_.inherit(job);
    if (IS_JOB_RUNNING((&job)) && slurm_conf.prolog_cnt > 0)
      allow_time_to_start(job, job.start_time);
    if (const auto ticket = ticket_of(job)) export_reservation(job, ticket->reservation);
  }
  if (has_prep) gate().take_over();
}

void SlurmctldPort::retire() {
  retired_ = true;
  runtime_->stop();
}

bool SlurmctldPort::mask(job_record_t& job, bitstr_t* nodes) {
  const std::lock_guard lock{mask_mutex_};
  if (!why_closed().empty() || job.het_job_id != 0) {
    // Slurm will overwrite any reason that we give now, so give it once the locks are free.
    sweep_soon();
    return false;
  }
  bit_and(nodes, nodes_->allowed(gate().holds()));
  return has_required_nodes(job, nodes);
}

bool SlurmctldPort::mask_for_planning(job_record_t& job, bitstr_t* nodes) {
  for (const node_record_t* const login : login_nodes()) bit_clear(nodes, login->index);
  for (const auto id : gate().holds().withheld()) {
    if (const auto* const node = nodes_->record_of(id)) bit_clear(nodes, node->index);
  }
  return has_required_nodes(job, nodes);
}

// A topology plugin fills the switch with the fewest free nodes, so it must see all of them.
bool SlurmctldPort::shortlist(const job_record_t& job, bitstr_t* candidates, bitstr_t* few) const {
  return !has_topology_ && select_cray::shortlist(job, candidates, few);
}

void SlurmctldPort::check_reservation(const job_record_t& job) {
  if (job.batch_flag == 0 || !IS_JOB_RUNNING((&job)) || IS_JOB_CONFIGURING((&job))) return;
  runtime_->post([this, id = JobId{job.job_id}](Accounting&) {
    const SlurmLock lock{Access::Read};
    if (in_control()) gate().check_reservation(id);
  });
}

bool SlurmctldPort::begin(job_record_t& job) {
  export_reservation(job, std::nullopt);
  if (!hardware_ || job.job_resrcs == nullptr) return false;
  export_layout(job, plan_nodes(shape_of(job), describe_nodes(job.job_resrcs->node_bitmap),
                                *hardware_, allotment_));
  return true;
}

bool SlurmctldPort::prolog(job_record_t& job) {
  note_prolog(job);
  return gate().prolog(JobId{job.job_id});
}

bool SlurmctldPort::epilog(job_record_t& job) {
  const JobId id{job.job_id};
  // allow_time_to_start() has set it ahead. Slurm counts from it to repeat a kill that gets no
  // answer.
  job.time_last_active = std::min(job.time_last_active, time(nullptr));
  protect_recorded_tres(job);
  runtime_->post([id, record = sacct_record_of(job), when = unix_now()](Accounting& accounting) {
    accounting.note_record(id, record);
    accounting.end(id, when);
  });
  const bool stays_completing = gate().epilog(id);
  // Slurm tells no login node of a job that ends in its prolog. This one's script may be running,
  // and must be killed and have the site's Epilog.
  if (reopened_.erase(id) > 0) job.details->prolog_running = 0;
  return stays_completing;
}

// Slurm sets the begin time when the site's epilogs have ended too, which may be after ours.
void SlurmctldPort::hasten_unrun_jobs() {
  if (unrun_.empty()) return;
  const SlurmLock lock{Access::Write};
  if (!in_control()) return;
  std::erase_if(unrun_, [](JobId id) {
    auto* const job = find_job_record(id.value());
    if (job == nullptr || !IS_JOB_PENDING(job)) return true;
    if (IS_JOB_COMPLETING(job)) return false;
    job->details->begin_time = time(nullptr) + 1;
    last_job_update = time(nullptr);
    return true;
  });
}

// Slurm begins the job's next sacct record only after this hook.
void SlurmctldPort::give_up_node(job_record_t& job, const node_record_t& node) {
  const JobId id{job.job_id};
  note_resize(job, node);
  if (const auto lost = alps_id_of(node)) gate().give_up_node(id, *lost);
  runtime_->post([this, id](Accounting& accounting) {
    const SlurmLock lock{Access::Read};
    const auto* const resized = in_control() ? find_job_record(id.value()) : nullptr;
    if (resized != nullptr && (IS_JOB_RUNNING(resized) || IS_JOB_SUSPENDED(resized)))
      accounting.note_record(id, sacct_record_of(*resized));
  });
}

void SlurmctldPort::begin_accounting(const job_record_t& job) {
  runtime_->post([attempt = attempt_of(job, nodes_->ids_of(job.node_bitmap), unix_now()),
                  asked = profile_asked_by(job)](Accounting& accounting) mutable {
    attempt.user = select_cray::name_of_user(attempt.uid);
    accounting.follow(std::move(attempt), asked);
  });
}

void SlurmctldPort::restore_accounting(Accounting& accounting) {
  struct RunningJob {
    Attempt attempt;
    std::optional<basil::ProfileSeries> asked;
    bool suspended = false;
  };
  std::vector<RunningJob> launched;
  std::set<JobId> on_nodes;
  std::map<JobId, double> ended;
  std::vector<Attempt> without_energy;
  {
    const SlurmLock lock{Access::Read};
    if (!in_control()) return;
    sweep_posted_ = false;
    for_each_job([&](const job_record_t& job) {
      const JobId id{job.job_id};
      if (IS_JOB_COMPLETING((&job)) || IS_JOB_FINISHED((&job)))
        ended[id] =
            job.end_time > 0 ? std::min(unix_now(), static_cast<double>(job.end_time)) : unix_now();
      const auto attempt_so_far = [&] {
        auto attempt = attempt_of(job, nodes_->ids_of(job.node_bitmap), sacct_record_of(job).start);
        // Slurm remembers only when the job was last suspended or resumed.
        attempt.metered_from = static_cast<double>(job.suspend_time);
        return attempt;
      };
      if (has_lost_recorded_tres(job)) without_energy.push_back(attempt_so_far());
      if (!IS_JOB_RUNNING((&job)) && !IS_JOB_SUSPENDED((&job))) return;
      on_nodes.insert(id);
      const auto ticket = ticket_of(job).value_or(basil::Ticket{});
      // A job that has yet to be launched is followed from hand_over(). One in doubt is past that.
      const bool in_doubt = ticket.launch == basil::Ticket::Launch::InDoubt;
      if (!ticket.reservation || (IS_JOB_CONFIGURING((&job)) && !in_doubt)) return;
      launched.push_back({attempt_so_far(), profile_asked_by(job), ticket.switched});
    });
  }
  std::map<std::uint32_t, std::string> names;
  for (auto& [attempt, asked, suspended] : launched) {
    const JobId id{attempt.job};
    const double switched_at = attempt.metered_from;
    if (!names.contains(attempt.uid)) names[attempt.uid] = name_of_user(attempt.uid);
    attempt.user = names[attempt.uid];
    accounting.follow(std::move(attempt), asked);
    accounting.set_suspended(id, suspended, switched_at);
  }
  for (auto& attempt : without_energy) accounting.measure_again(std::move(attempt));
  for (const auto& [id, when] : ended) accounting.end(id, when);
  accounting.end_all_but(on_nodes);
}

}  // namespace select_cray
