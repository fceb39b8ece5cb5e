// Holding a full inventory against Slurm's jobs. Those two are the only records of who holds what,
// so this is also how a restarted controller finds its feet.
#include <fmt/core.h>

#include <algorithm>

#include "basil/protocol/node_list.hpp"
#include "basil/protocol/text.hpp"
#include "select_cray/core/controller.hpp"

namespace select_cray {
namespace {

using Kind = Unexplained::Kind;

// Leaves in `nodes` those that the job does not have.
std::optional<Kind> surplus(Nodes& nodes, const Nodes& of_job) {
  const std::set<NodeId> allocated{of_job.begin(), of_job.end()};
  std::erase_if(nodes, [&](NodeId node) { return allocated.contains(node); });
  return nodes.empty() ? std::nullopt : std::optional{Kind::Surplus};
}

bool same_nodes(const Nodes& left, const Nodes& right) {
  return std::set(left.begin(), left.end()) == std::set(right.begin(), right.end());
}

}  // namespace

void Controller::on_inventory(const basil::Result<basil::Inventory>& inventory,
                              TimePoint requested_at) {
  if (!inventory) {
    const auto trouble = "ALPS gives no inventory: " + inventory.error().describe();
    if (!alps_trouble_.starts_with("ALPS"))
      scheduler_.log(Severity::Error, trouble + "; no job starts until it does");
    alps_trouble_ = trouble;
    return publish();
  }
  if (!alps_trouble_.empty()) {
    scheduler_.log(Severity::Info,
                   fmt::format("ALPS lists {} nodes and {} reservations", inventory->nodes.size(),
                               inventory->reservations.size()));
  }
  hardware_ = std::make_shared<HardwareTable>(hardware_in(*inventory));
  disposer_.observe(*inventory, requested_at);
  notice_reused_ids(*inventory, requested_at);
  view_.update(*inventory, explain(*inventory), clock_.now());
  release_unexplained();
  synced_ = true;
  alps_trouble_.clear();
  publish(true);  // An operator may have resumed a node that is still unfit.

  std::vector<JobId> open;
  for (auto& [id, job] : jobs_) {
    if (job.awaits_inventory && *job.awaits_inventory <= requested_at) job.awaits_inventory.reset();
    if (job.end || !job.decided) open.push_back(id);
  }
  for (const JobId id : open) {
    if (const auto found = jobs_.find(id); found != jobs_.end()) advance(found->second);
  }
}

// ALPS has lost a running job's reservation if its id is another's now.
void Controller::notice_reused_ids(const basil::Inventory& inventory, TimePoint requested_at) {
  for (const auto& reservation : inventory.reservations) {
    const auto owner = owners_.find(reservation.id);
    if (owner == owners_.end() || disposer_.has(reservation.id)) continue;
    const auto batch_id = batch_id_of(owner->second);
    if (reservation.batch_id == batch_id || requested_at < jobs_.at(owner->second).reserved_at)
      continue;
    log(Severity::Error, owner->second,
        fmt::format("ALPS has lost reservation {}", reservation.id.value()));
    on_gone(reservation.id, batch_id);
  }
}

std::map<ReservationId, Unexplained> Controller::explain(const basil::Inventory& inventory) {
  std::map<ReservationId, Nodes> nodes_of;
  for (const auto& node : inventory.nodes) {
    for (const auto id : node.reservations) nodes_of[id].push_back(node.id);
  }
  std::vector<JobId> named;
  for (const auto& reservation : inventory.reservations) {
    if (const auto job = job_of(reservation.batch_id)) named.push_back(*job);
  }
  const auto facts = scheduler_.look_up(named);

  std::map<ReservationId, Unexplained> unexplained;
  for (const auto& reservation : inventory.reservations) {
    auto nodes = std::move(nodes_of[reservation.id]);
    nodes_of.erase(reservation.id);
    if (gone_since_request_.contains({reservation.id, reservation.batch_id})) continue;
    if (const auto kind = claim(reservation, facts, nodes)) {
      unexplained[reservation.id] = {*kind, reservation.batch_id, reservation.user,
                                     reservation.time_stamp, std::move(nodes)};
    }
  }
  // Allocations of a reservation that is not listed. They hold their nodes, and are left alone.
  for (auto& [id, nodes] : nodes_of) {
    if (!owners_.contains(id))
      unexplained[id] = {Kind::Interactive, "unlisted", "unknown", {}, std::move(nodes)};
  }
  return unexplained;
}

// Finds the job that a reservation belongs to, or says what else it is.
std::optional<Kind> Controller::claim(const basil::Reservation& reservation,
                                      const std::map<JobId, JobFacts>& facts, Nodes& nodes) {
  if (reservation.is_interactive() || reservation.batch_id.empty()) return Kind::Interactive;
  const auto id = job_of(reservation.batch_id);
  const auto known = id ? facts.find(*id) : facts.end();
  if (known == facts.end()) return Kind::Orphan;
  const auto& [job_id, fact] = *known;
  if (fact.user != reservation.user && fact.reservation != reservation.id) return Kind::Orphan;

  const auto tracked = jobs_.find(job_id);
  if (tracked == jobs_.end()) {
    const bool its_own =
        fact.allocated && fact.reservation.value_or(reservation.id) == reservation.id;
    return its_own ? surplus(nodes, fact.nodes) : Kind::Stray;
  }
  auto& job = tracked->second;
  if (job.reservation == reservation.id) return surplus(nodes, fact.nodes);
  if (job.calling && !job.reservation)
    return surplus(nodes, job.start.nodes);  // Its reply is on the way.

  const bool adoptable = job.may_exist && !job.reservation && !owners_.contains(reservation.id) &&
                         !disposer_.has(reservation.id) &&
                         !disposer_.is_releasing(reservation.id) &&
                         same_nodes(nodes, job.start.nodes);
  if (!adoptable) return Kind::Stray;
  log(Severity::Info, job_id, fmt::format("adopting reservation {}", reservation.id.value()));
  to_reserve_.erase({job.retry_at, job_id});
  take_reservation(job, reservation.id);
  job.may_exist = false;
  job.awaits_inventory.reset();
  if (!job.end && !job.decided) confirm_or_launch(job, reservation.id, true);
  return std::nullopt;
}

void Controller::release_unexplained() {
  const auto now = clock_.now();
  const auto release = [&](ReservationId id, const Unexplained& entry) {
    dispose({.id = id, .batch_id = entry.batch_id, .time_stamp = entry.time_stamp, .shown_at = now},
            false, now);
  };
  const auto is_free = [this](ReservationId id) {
    return !disposer_.has(id) && !owners_.contains(id);
  };

  for (const auto& [id, entry] : view_.unexplained()) {
    if (entry.kind != Kind::Stray || !is_free(id)) continue;
    scheduler_.log(Severity::Info,
                   fmt::format("job {}: releasing reservation {}, which it no longer uses",
                               entry.batch_id, id.value()));
    release(id, entry);
  }
  for (const auto id : view_.condemn_orphans(now)) {
    const auto& entry = view_.unexplained().at(id);
    const bool releasing = settings().orphan_action == basil::OrphanAction::Release;
    scheduler_.log(
        Severity::Error,
        fmt::format("orphan reservation {} (batch id {}, user {}, nodes {}) matches no job; {}",
                    id.value(), basil::printable(entry.batch_id), basil::printable(entry.user),
                    basil::printable(basil::format_node_list(entry.nodes)),
                    releasing ? "releasing it" : "leaving it, as OrphanAction=report"));
    if (releasing && is_free(id)) release(id, entry);
  }
}

}  // namespace select_cray
