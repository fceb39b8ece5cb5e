#include "select_cray/core/machine_view.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "basil/protocol/text.hpp"

namespace select_cray {
namespace {

std::string why_unusable(const basil::Node& node) {
  if (node.state != "UP") return "node state is " + basil::printable(node.state, 20);
  return "node role is " + basil::printable(node.role, 20);
}

std::string why_held(ReservationId id, const Unexplained& holder) {
  return fmt::format("held by reservation {} (batch id {}, user {}) without a job", id.value(),
                     basil::printable(holder.batch_id, 64), basil::printable(holder.user, 32));
}

}  // namespace

std::optional<JobId> job_of(const std::string& batch_id) {
  const auto number = basil::parse_number<JobId::Value>(batch_id);
  if (!number || batch_id_of(JobId{*number}) != batch_id) return std::nullopt;
  return JobId{*number};
}

void MachineView::update(const basil::Inventory& inventory,
                         std::map<ReservationId, Unexplained> unexplained, TimePoint now) {
  std::map<NodeId, const basil::Node*> listed;
  reserved_.clear();
  for (const auto& node : inventory.nodes) {
    listed.emplace(node.id, &node);
    if (!node.reservations.empty()) reserved_.insert(node.id);
  }
  batch_ids_.clear();
  for (const auto& reservation : inventory.reservations)
    batch_ids_[reservation.id] = reservation.batch_id;
  unusable_.clear();
  for (const auto id : slurm_nodes_) {
    const auto found = listed.find(id);
    if (found == listed.end()) {
      unusable_[id] = "node is absent from the inventory";
    } else if (!found->second->up_for_batch()) {
      unusable_[id] = why_unusable(*found->second);
    }
  }

  for (auto& [id, entry] : unexplained) {
    entry.first_seen = now;
    const auto before = unexplained_.find(id);
    if (before == unexplained_.end()) continue;
    const auto& old = before->second;
    if (old.kind != entry.kind || old.batch_id != entry.batch_id ||
        old.time_stamp != entry.time_stamp)
      continue;
    entry.first_seen = old.first_seen;
    entry.sightings = old.sightings + 1;
    entry.condemned = old.condemned;
  }
  unexplained_ = std::move(unexplained);
}

bool MachineView::forget(ReservationId id, const std::string& batch_id) {
  const auto found = unexplained_.find(id);
  if (found == unexplained_.end() || found->second.batch_id != batch_id) return false;
  unexplained_.erase(found);
  return true;
}

std::vector<ReservationId> MachineView::condemn_orphans(TimePoint now) {
  // By our own clock: ALPS's may differ.
  const Duration minimum_age = std::clamp<Duration>(
      2 * settings_.inventory_interval, std::chrono::seconds{10}, std::chrono::minutes{2});
  std::vector<ReservationId> ripe;
  for (auto& [id, entry] : unexplained_) {
    if (entry.kind != Unexplained::Kind::Orphan || entry.condemned) continue;
    entry.condemned = entry.sightings >= 2 && now - entry.first_seen >= minimum_age;
    if (entry.condemned) ripe.push_back(id);
  }
  return ripe;
}

void MachineView::restrict(Restrictions& restrictions, TimePoint now) const {
  for (const auto& [node, reason] : unusable_) {
    restrictions.withheld.insert(node);
    restrictions.drains.emplace(node, reason);
  }
  for (const auto& [id, entry] : unexplained_) {
    restrictions.withheld.insert(entry.nodes.begin(), entry.nodes.end());
    if (settings_.sync_timeout.count() == 0 || now < entry.first_seen + settings_.sync_timeout)
      continue;
    for (const auto node : entry.nodes) restrictions.drains.emplace(node, why_held(id, entry));
  }
}

TimePoint MachineView::next_change(TimePoint now) const {
  TimePoint next = kNever;
  for (const auto& [id, entry] : unexplained_) {
    if (const auto due = entry.first_seen + settings_.sync_timeout; due > now)
      next = std::min(next, due);
  }
  return next;
}

std::optional<std::string> MachineView::obstacle(const Nodes& nodes) const {
  for (const auto node : nodes) {
    if (const auto found = unusable_.find(node); found != unusable_.end()) {
      return fmt::format("node {}: {}", node.value(), found->second);
    }
  }
  if (!any_reserved(nodes)) return std::nullopt;
  const std::set<NodeId> wanted{nodes.begin(), nodes.end()};
  for (const auto& [id, entry] : unexplained_) {
    const auto held =
        std::ranges::find_if(entry.nodes, [&](NodeId node) { return wanted.contains(node); });
    if (held != entry.nodes.end())
      return fmt::format("node {}: {}", held->value(), why_held(id, entry));
  }
  return std::nullopt;
}

bool MachineView::any_reserved(const Nodes& nodes) const {
  return std::ranges::any_of(nodes, [this](NodeId node) { return reserved_.contains(node); });
}

bool MachineView::lists_for_another(ReservationId id, JobId job) const {
  const auto found = batch_ids_.find(id);
  return found != batch_ids_.end() && found->second != batch_id_of(job);
}

bool MachineView::has_stray(JobId job) const {
  return std::ranges::any_of(unexplained_, [batch_id = batch_id_of(job)](const auto& entry) {
    return entry.second.kind == Unexplained::Kind::Stray && entry.second.batch_id == batch_id;
  });
}

}  // namespace select_cray
