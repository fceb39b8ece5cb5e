#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "basil/client/procedures.hpp"
#include "select_cray/shape/job_shape.hpp"
#include "tests/simulation/world.hpp"

namespace simulation {

using Cause = NodeHolds::Cause;

// Like a real restart, this takes Slurm back to its last saved state.
void World::start_controller() {
  trace("slurmctld starts");
  jobs_ = saved_jobs_;
  holds_ = {};
  daemon_ = std::make_shared<Daemon>();
  daemon_->process = new_process();
  daemon_->client = std::make_unique<basil::Client>(
      *daemon_->process, *daemon_->process,
      basil::ClientOptions{.timeout = settings_.apbasil_timeout, .max_concurrent_calls = 4});
  const auto apkill = [this](int signal, const std::vector<basil::ApplicationId>& applications,
                             const std::function<void()>& done) {
    daemon_->process->call_after(up_to(50ms), [=, this] {
      for (const auto id : applications) {
        if (alps_.machine.reservation_of(id.value()) == nullptr || alps_.machine.is_down())
          continue;
        alps_.machine.signal(id.value(), signal, {});
        check_touch(alps_.machine.events().back(), nullptr);
      }
      done();
    });
  };
  Nodes nodes;
  for (std::uint32_t nid = 0; nid < kNodes; ++nid) nodes.emplace_back(nid);
  daemon_->controller = std::make_unique<Controller>(
      *daemon_->client, *this, apkill, ControllerOptions{settings_, nodes, kKillWait});

  for (const auto& [attempt, script] : scripts_) {
    const auto& job = jobs_.at(script.job);
    const bool known =
        job.attempt == attempt && (job.state == State::Running || job.state == State::Suspended);
    if (!known)
      with_script(attempt, up_to(1s), [this](Script& unknown) { stop_script(unknown.attempt); });
  }
  for (auto& [id, job] : jobs_) {
    job.alps_let_go = false;
    if (job.state == State::Configuring) announce_start(id, job, true);
    if (job.state == State::Completing) announce_end(id, job);
    if ((job.state == State::Running || job.state == State::Suspended) &&
        !scripts_.contains(job.attempt))
      end_job(id, false);
  }
}

// Slurm's hooks post to the core's thread, which gets to them a little later, in order.
void World::tell_controller(std::function<void(Controller&)> news) {
  daemon_->last_news = std::max(daemon_->last_news, alps_.clock.now() + up_to(20ms));
  daemon_->process->call_at(daemon_->last_news,
                            [this, news = std::move(news)] { news(*daemon_->controller); });
}

void World::schedule() {
  if (!daemon_ || !holds_.closed().empty()) return;
  std::set<NodeId> free;
  for (std::uint32_t nid = 0; nid < kNodes; ++nid) free.emplace(nid);
  holds_.for_each([&](NodeId node) { free.erase(node); });
  for (const auto& [node, reason] : drained_) free.erase(node);
  for (const auto& [id, job] : jobs_) {
    // As in Slurm, a completing job does not protect its nodes.
    if (job.state == State::Completing) continue;
    for (const auto node : job.nodes) free.erase(node);
  }
  for (auto& [id, job] : jobs_) {
    if (job.state != State::Pending || job.size > free.size()) continue;
    Nodes nodes;
    while (nodes.size() < job.size) nodes.push_back(free.extract(free.begin()).value());
    allocate(id, job, std::move(nodes));
  }
}

void World::allocate(JobId id, Job& job, Nodes nodes) {
  trace(
      fmt::format("job {} gets {} nodes from {}", id.value(), nodes.size(), nodes.front().value()));
  check_nodes_are_free(nodes);
  job = {State::Configuring, job.size, job.salloc, false, false, ++last_attempt_, std::move(nodes)};
  announce_start(id, job, false);
}

void World::announce_start(JobId id, const Job& job, bool restored) {
  std::vector<AllocatedNode> allocated;
  allocated.reserve(job.nodes.size());
  for (const auto node : job.nodes) allocated.push_back({node, 2, 2});
  JobStart start{id, "ines", job.nodes, {}, allocated, {}, restored};
  if (job.salloc) start.session = basil::PaggId{job.attempt};
  tell_controller([start](Controller& controller) { controller.job_starting(start); });
}

void World::end_job(JobId id, bool requeue) {
  auto& job = jobs_.at(id);
  if (job.state == State::Pending && !requeue) job.state = State::Done;
  if (job.state == State::Pending || job.state >= State::Completing) return;
  trace(fmt::format("job {} {}", id.value(), requeue ? "is requeued" : "ends"));
  job.state = State::Completing;
  once_ended_.insert(job.attempt);
  job.requeue = requeue && !job.salloc;
  announce_end(id, job);
  with_script(job.attempt, up_to(chance(70) ? 200ms : kKillWait),
              [this](Script& script) { stop_script(script.attempt); });
}

void World::announce_end(JobId id, const Job& job) {
  holds_.hold(id, Cause::Ended, job.nodes);
  const JobEnd end{id, "ines", job.nodes, job.ticket ? job.ticket->reservation : std::nullopt,
                   !job.salloc};
  tell_controller([end](Controller& controller) { controller.job_ended(end); });
}

void World::finish(JobId id) {
  auto& job = jobs_.at(id);
  for (const auto& [reservation_id, reservation] : alps_.machine.reservations()) {
    const auto made = made_[reservation.serial];
    if (made.announced && made.attempt == job.attempt && reservation.batch_id == batch_id_of(id)) {
      broken(fmt::format("job {} finished while ALPS held reservation {}", id.value(),
                         reservation_id));
    }
  }
  holds_.drop(id, Cause::Ended);
  job.alps_let_go = true;
  job.ticket.reset();
  complete_if_ready(id);
}

void World::complete_if_ready(JobId id) {
  auto& job = jobs_.at(id);
  if (job.state != State::Completing || !job.alps_let_go || scripts_.contains(job.attempt)) return;
  job.state = job.requeue ? State::Pending : State::Done;
  job.nodes.clear();
}

std::map<JobId, JobFacts> World::look_up(const std::vector<JobId>& ids) {
  std::map<JobId, JobFacts> facts;
  for (const auto id : ids) {
    const auto found = jobs_.find(id);
    if (found == jobs_.end()) continue;
    const auto& job = found->second;
    const bool allocated = !job.nodes.empty() && !job.alps_let_go;
    facts[id] = {"ines", allocated, job.ticket ? job.ticket->reservation : std::nullopt,
                 allocated ? job.nodes : Nodes{}};
  }
  return facts;
}

void World::launch(JobId id, const basil::Ticket& ticket) {
  auto& job = jobs_.at(id);
  job.ticket = ticket;
  if (job.state != State::Configuring) return;
  job.state = State::Running;
  if (!scripts_.contains(job.attempt)) start_script(id, job);
}

void World::put_back(JobId id, PutBack /*how*/, const std::string& /*reason*/) {
  end_job(id, true);
}

void World::switched(JobId id, basil::SwitchAction action,
                     const std::optional<std::string>& failure) {
  auto& job = jobs_.at(id);
  if (job.state != State::Suspended || action != basil::SwitchAction::Out) return;
  if (failure) job.state = State::Running;
  for (const auto& [reservation_id, reservation] : alps_.machine.reservations()) {
    if (!failure && made_[reservation.serial].attempt == job.attempt &&
        !reservation.claims.empty() && reservation.activity == mock_alps::Activity::Running) {
      broken(fmt::format("job {} counts as suspended while it runs", id.value()));
    }
  }
}

void World::set_restrictions(const Restrictions& restrictions) {
  holds_.set_restrictions(restrictions);
  if (restrictions.drains_known) drained_.clear();
  drained_.insert(restrictions.drains.begin(), restrictions.drains.end());
}

void World::with_script(std::uint64_t attempt, Duration delay,
                        std::function<void(Script&)> action) {
  alps_.clock.call_after(delay, [this, attempt, action = std::move(action)] {
    if (const auto found = scripts_.find(attempt); found != scripts_.end()) action(found->second);
  });
}

void World::start_script(JobId id, const Job& job) {
  auto& script = scripts_[job.attempt] = {id, job.attempt, new_process()};
  const auto ticket = job.ticket.value();
  const auto reservation = ticket.reservation.value();
  if (job.salloc) return run_script(script);

  script.client = std::make_unique<basil::Client>(
      *script.process, *script.process,
      basil::ClientOptions{ticket.dialect, settings_.apbasil_timeout});
  const basil::Confirmation task{reservation, batch_id_of(id), basil::PaggId{job.attempt},
                                 alps_.clock.now() + 15s};
  confirm_patiently(
      *script.client, task, [this, &script, task](const basil::Result<void>& confirmed) {
        if (!confirmed)
          return with_script(script.attempt, {},
                             [this](Script& failed) { exit_stepd(failed.attempt, true); });
        script.target = {.id = task.id,
                         .batch_id = task.batch_id,
                         .pagg = task.pagg,
                         .shown_at = alps_.clock.now()};
        run_script(script);
      });
}

void World::run_script(Script& script) {
  ++tally_.scripts;
  script.running = true;
  const auto& job = jobs_.at(script.job);
  for (const auto& [id, reservation] : alps_.machine.reservations()) {
    if (reservation.pagg != script.attempt || reservation.released ||
        spoiled_.contains(script.attempt))
      continue;
    script.serial = reservation.serial;
    const auto nids = alps_.machine.nids_of(reservation.shares);
    const bool same_nodes = std::ranges::equal(nids, job.nodes, {}, {}, &NodeId::value);
    if (reservation.batch_id != batch_id_of(script.job) ||
        (job.attempt == script.attempt && !job.nodes.empty() && !same_nodes)) {
      broken(fmt::format("job {} runs in reservation {}, which is not for its nodes",
                         script.job.value(), id));
    }
    if (chance(85) && reservation.claims.empty() &&
        reservation.activity == mock_alps::Activity::Running) {
      script.applications.push_back(alps_.machine.launch({{}, {script.attempt}, {{}}}).apid);
    }
  }
  const bool wanted = job.attempt == script.attempt && job.state == State::Running;
  with_script(script.attempt, up_to(wanted ? 12s : 100ms),
              [this](Script& ending) { stop_script(ending.attempt); });
}

void World::stop_script(std::uint64_t attempt) {
  auto& script = scripts_.at(attempt);
  if (!std::exchange(script.running, false)) return;
  for (const auto apid : script.applications) {
    alps_.clock.call_after(up_to(chance(75) ? 10ms : 10s), [this, apid, abnormal = chance(30)] {
      alps_.machine.application_ended(apid, abnormal);
    });
  }
  const auto exit_after = [this, attempt](Duration delay) {
    with_script(attempt, delay, [this](Script& ending) { exit_stepd(ending.attempt, false); });
  };
  if (!script.target || settings_.signals_with_apkill()) return exit_after({});

  const bool waits = settings_.improved_release && chance(70);
  script.watcher = std::make_unique<basil::ReleaseWatcher>(
      *script.client, basil::ReleasePolicy{.list_patience = 700ms},
      basil::ReleaseWatcher::Events{.on_gone = [=](ReservationId) { exit_after({}); },
                                    .on_answer =
                                        [=](ReservationId, const auto&) {
                                          if (!waits) exit_after({});
                                        }});
  script.watcher->watch(script.target.value());
  exit_after(3s);
}

void World::exit_stepd(std::uint64_t attempt, bool requeue) {
  if (scripts_.at(attempt).running) return;  // The timer was set by an earlier launch.
  const auto id = scripts_.at(attempt).job;
  scripts_.erase(attempt);
  if (!daemon_ || jobs_.at(id).attempt != attempt) return;
  if (jobs_.at(id).state == State::Running || jobs_.at(id).state == State::Suspended)
    end_job(id, requeue);
  complete_if_ready(id);
}

}  // namespace simulation
