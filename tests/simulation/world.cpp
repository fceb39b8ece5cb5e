// What happens to the site, and the promises that must hold all the same.
#include "tests/simulation/world.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

namespace simulation {

Tally simulate(std::uint64_t seed, bool verbose) { return World{seed, verbose}.run(); }

mock_alps::Rules World::draw_rules(std::uint64_t seed) {
  return {.cleanup_delay = chance(40) ? Duration{} : up_to(3s),
          .health_check_delay = up_to(2s),
          .confirm_timeout = 20s,
          .max_reservations = chance(20) ? 3U : 0U,
          .seed = seed};
}

World::World(std::uint64_t seed, bool verbose)
    : random_{seed},
      verbose_{verbose},
      alps_{tiny_nodes(kNodes, 1), draw_rules(seed),
            std::array{"3.1.0", "5.0.2", "5.2.1", "5.2.4"}.at(seed % 4)} {
  settings_.apbasil_timeout = 4s;
  settings_.inventory_interval = 8s;
  settings_.release_timeout = 9s;
  settings_.sync_timeout = 15s;
  settings_.improved_release = chance(60);
  settings_.no_apid_signal_on_kill = chance(40);
  settings_.apkill_after = chance(30) ? 6s : 0s;
  settings_.orphan_action = basil::OrphanAction::Release;
  alps_.machine.on_event = [this](const mock_alps::Event& event) {
    trace(fmt::format("  ALPS: {} {} job={} nodes={} {}", event.kind, event.reservation,
                      event.batch_id, event.nodes, event.detail));
  };
  alps_.machine.on_signal = [this](mock_alps::Apid apid, int signal) {
    if (signal != SIGKILL && (signal != SIGTERM || chance(30))) return;
    alps_.clock.call_after(up_to(50ms),
                           [this, apid] { alps_.machine.application_ended(apid, true); });
  };
}

Tally World::run() {
  start_controller();
  for (const auto calm = alps_.clock.now() + 45s; alps_.clock.now() < calm;) {
    alps_.run_for(up_to(400ms));
    schedule();
    alps_.run_for(up_to(chance(50) ? 40ms : 400ms));
    disturb();
    if (daemon_ && chance(30)) saved_jobs_ = jobs_;
  }

  trace("the trouble ends");
  alps_.machine.clear_faults({});
  for (std::uint32_t nid = 0; nid < kNodes; ++nid) {
    for (const char* change : {"UP", "BATCH", "PRESENT"}) alps_.machine.change_node(nid, change);
  }
  if (!daemon_) start_controller();
  // Twice, some time apart: a request that is still on its way may yet leave something behind.
  for (int round = 0; round < 2; ++round) {
    alps_.run_for(7s);
    for (const auto limit = alps_.clock.now() + 300s; !is_quiet(); alps_.run_for(500ms)) {
      if (alps_.clock.now() > limit) broken("a job, a reservation or a node was left behind");
      schedule();
    }
  }
  for (const auto& [method, count] : alps_.service.statistics().calls) tally_.calls += count;
  scripts_.clear();
  daemon_.reset();
  return tally_;
}

bool World::is_quiet() {
  bool held = !holds_.closed().empty();
  holds_.for_each([&](NodeId) { held = true; });
  return !held && drained_.empty() && scripts_.empty() && alps_.machine.reservations().empty() &&
         std::ranges::all_of(jobs_,
                             [](const auto& entry) { return entry.second.state == State::Done; });
}

void World::disturb() {
  const auto roll = below(100);
  if (roll < 17) return add_fault();
  if (roll < 25) return disturb_alps();
  if (!daemon_) {
    if (chance(40)) start_controller();
  } else if (roll < 29) {
    trace("slurmctld dies");
    ++tally_.crashes;
    if (chance(50)) saved_jobs_ = jobs_;  // A reconfigure, not a crash.
    daemon_.reset();
    alps_.run_for(600ms);
  } else {
    disturb_jobs();
  }
}

void World::disturb_jobs() {
  if (jobs_.empty() || chance(35)) {
    const JobId id{static_cast<std::uint32_t>(jobs_.size() + 1)};
    saved_jobs_[id] = jobs_[id] = {.size = 1 + below(3), .salloc = chance(20)};
    return;
  }
  std::vector<JobId> active;
  for (const auto& [id, job] : jobs_) {
    if (job.state != State::Done && (job.state != State::Pending || chance(20)))
      active.push_back(id);
  }
  if (active.empty()) return;
  const JobId id = active[below(active.size())];
  auto& job = jobs_.at(id);
  const auto roll = below(100);
  if (roll < 45) return end_job(id, roll < 20);
  if (roll < 50) {
    for (const auto each : active) end_job(each, false);
  } else if (roll < 58 && scripts_.contains(job.attempt)) {
    trace(fmt::format("the stepd of job {} dies", id.value()));
    scripts_.at(job.attempt).target.reset();
    stop_script(job.attempt);
  } else if (roll < 70 && (job.state == State::Running || job.state == State::Suspended)) {
    const bool out = job.state == State::Running;
    job.state = out ? State::Suspended : State::Running;
    tell_controller(
        [id, out, reservation = job.ticket.value().reservation.value()](Controller& controller) {
          controller.running_jobs().switch_job(
              id, reservation, out ? basil::SwitchAction::Out : basil::SwitchAction::In);
        });
  }
}

void World::add_fault() {
  if (chance(45)) return alps_.machine.clear_faults({});
  const auto kinds = mock_alps::fault_kinds();
  mock_alps::Fault fault{kinds[below(kinds.size())].kind};
  using enum mock_alps::FaultKind;
  if (fault.kind <= Outage && chance(70))
    fault.target =
        std::array{"RESERVE", "RESERVE", "CONFIRM", "RELEASE", "INVENTORY", "QUERY", "SWITCH"}.at(
            below(7));
  fault.seconds = fault.kind == Invisible  ? 0.5
                  : fault.kind == ReuseIds ? 0
                                           : basil::to_seconds(up_to(6s));
  if (fault.kind == FalseEmpty || (fault.kind < Immortal && chance(50))) fault.times = 1 + below(3);
  if (chance(30)) fault.probability = 0.5;
  alps_.machine.add_fault(fault);
}

void World::disturb_alps() {
  auto& machine = alps_.machine;
  const auto nid = static_cast<mock_alps::Nid>(below(kNodes));
  const auto roll = below(100);
  try {
    if (roll < 55) {
      machine.change_node(
          nid,
          std::array{"DOWN", "SUSPECT", "INTERACTIVE", "ABSENT", "UP", "UP", "BATCH", "PRESENT"}.at(
              below(8)));
    } else if (roll < 70) {
      machine.restart(up_to(5s), chance(30));
    } else if (roll < 85) {
      const auto& orphan = machine.reserve(
          {"olga", fmt::format("{}", chance(50) ? 900 + below(99) : 1), {{.nids = {{nid}}}}}, {});
      last_serial_ = orphan.serial;
      machine.confirm(orphan.id, 1'000'000 + orphan.serial);
    } else {
      const auto apid = machine.launch({{"ivan"}, {}, {{}}}).apid;
      last_serial_ = machine.reservation_of(apid)->serial;
      alps_.clock.call_after(up_to(40s),
                             [this, apid] { alps_.machine.application_ended(apid, false); });
    }
  } catch (const mock_alps::Refusal& refusal) {
    trace(refusal.what());
  }
}

std::unique_ptr<VirtualProcess> World::new_process() {
  auto process = std::make_unique<VirtualProcess>(
      alps_, [this, sender = std::make_shared<Knowledge>()](
                 const std::string& xml, const auto& listening, mock_alps::Respond respond) {
        arrive(xml, sender, listening, std::move(respond));
      });
  process->transit = [this] { return up_to(15ms); };
  return process;
}

// Judges what a request does to the machine, at the moment when it does it.
void World::arrive(const std::string& xml, const std::shared_ptr<Knowledge>& sender,
                   const std::function<bool()>& listening, mock_alps::Respond respond) {
  sender->asked = sender->asked || xml.find("QUERY") != std::string::npos;
  if (xml.find("INVENTORY") != std::string::npos) {
    return alps_.service.basil(xml, {}, [=, this, serial = last_serial_](mock_alps::Answer answer) {
      // The list counts once it has arrived, and so have the requests that crossed it.
      if (listening() &&
          answer.text.ends_with("</Inventory>\n </ResponseData>\n</BasilResponse>\n"))
        alps_.clock.call_after(40ms, [=] { sender->serial_listed = serial; });
      respond(std::move(answer));
    });
  }
  std::map<std::string, std::uint64_t> attempts;
  for (const auto& [id, job] : jobs_) attempts[batch_id_of(id)] = job.attempt;
  const auto on_event = [=, this, known = *sender](const mock_alps::Event& event) {
    if (event.reservation == 0 || !alps_.machine.reservations().contains(event.reservation)) return;
    const auto& reservation = alps_.machine.reservations().at(event.reservation);
    // Slurm can lose a cancel with its state, while the dead controller's RELEASE is on its way.
    const bool forgotten = !listening() && once_ended_.contains(reservation.pagg.value_or(0));
    if (event.kind == "released" && !forgotten) check_touch(event, &known);
    if (event.kind == "confirmed" && reservation.pagg != made_[reservation.serial].attempt) {
      // A first CONFIRM is sent without a look, and a job that Slurm forgot may adopt a
      // reservation.
      spoiled_.insert(reservation.pagg.value());
      if (known.serial_listed >= reservation.serial && scripts_.contains(*reservation.pagg) &&
          batch_id_of(scripts_.at(*reservation.pagg).job) != reservation.batch_id) {
        broken(fmt::format("reservation {} was confirmed for another job", reservation.id));
      }
    }
    if (event.kind != "reserved") return;
    last_serial_ = reservation.serial;
    made_[reservation.serial] = {attempts.at(reservation.batch_id), listening()};
    for (const auto& [id, other] : alps_.machine.reservations()) {
      if (listening() && id != reservation.id && other.batch_id == reservation.batch_id &&
          made_[other.serial].announced) {
        broken(fmt::format("job {} reserved again before reservation {} was gone", other.batch_id,
                           id));
      }
    }
  };
  alps_.service.basil(xml, {}, std::move(respond), on_event);
}

void World::check_touch(const mock_alps::Event& event, const Knowledge* sender) {
  const auto& reservation = alps_.machine.reservations().at(event.reservation);
  const bool in_use =
      reservation.batch_id == "UNKNOWN" || std::ranges::any_of(scripts_, [&](const auto& entry) {
        const auto& script = entry.second;
        const auto& job = jobs_.at(script.job);
        return script.running && script.serial == reservation.serial &&
               job.attempt == script.attempt &&
               (job.state == State::Running || job.state == State::Suspended);
      });
  if (!in_use) return;
  if (sender != nullptr && sender->asked && sender->serial_listed < reservation.serial) {
    ++tally_.unknowable;
    return;
  }
  broken(fmt::format("reservation {} of running job {} was {}", reservation.id,
                     reservation.batch_id, event.kind));
}

void World::check_nodes_are_free(const Nodes& nodes) {
  for (const auto node : nodes) {
    for (const auto id : alps_.machine.find_node(node.value())->holders) {
      if (made_[alps_.machine.reservations().at(id).serial].announced) {
        broken(fmt::format("node {} was given out while reservation {} held it", node.value(), id));
      }
    }
  }
}

void World::trace(const std::string& text) const {
  if (verbose_)
    fmt::print("{:9.3f} {}\n", basil::to_seconds(alps_.clock.now() - TimePoint{1000s}), text);
}

void World::broken(const std::string& promise) const {
  for (const auto& [id, job] : jobs_) {
    if (job.state != State::Done)
      trace(fmt::format("job {} is in state {}", id.value(), static_cast<int>(job.state)));
  }
  throw BrokenPromise{promise};
}

}  // namespace simulation
