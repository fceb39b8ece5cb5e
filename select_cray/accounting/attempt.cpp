#include "select_cray/accounting/attempt.hpp"

#include <algorithm>
#include <cmath>

namespace select_cray {
namespace {

/// No node draws this much. A counter that says so has been replaced by another.
constexpr double kImplausibleWatts = 100'000;
/// A stretch between two samples that crosses the job's start or end is shared out by time, but
/// only if it is this short, in intervals. A longer one would be a guess.
constexpr double kLongestShared = 3;
/// What sums of Unix times may be off by, in seconds.
constexpr double kRounding = 0.01;

}  // namespace

void Attempt::add_samples(const EnergySamples& samples) {
  bool advanced = false;
  for (auto& node : nodes) {
    const auto found = samples.find(node.nid);
    if (found == samples.end() || found->second.time <= node.sampled_at) continue;
    const auto [time, counter] = found->second;
    const double length = time - node.sampled_at;
    const double inside = std::min(time, end > 0 ? end : time) - std::max(node.sampled_at, start);
    const auto used = static_cast<double>(counter - node.counter);
    // A counter that fell was reset, and what it had counted since the last sample is unknown.
    const bool usable = node.sampled_at > 0 && counter >= node.counter &&
                        used <= kImplausibleWatts * std::max(length, 1.0);
    if (usable && inside > 0 && (inside >= length - 1e-6 || length <= kLongestShared * interval)) {
      node.joules += used * inside / length;
      node.measured += inside;
    }
    advanced = advanced || (time > start && (end == 0 || time < end));
    if (node.sampled_at == 0) node.first_sampled_at = time;
    node.sampled_at = time;
    node.counter = counter;
  }
  if (advanced) add_row(false);
}

void Attempt::close_profile() { add_row(true); }

void Attempt::add_row(bool is_last) {
  if (!profile || !profile->with_energy) return;
  auto& rows = profile->rows;
  if (is_last && !rows.empty() && rows.back().time >= end) rows.pop_back();
  if (!is_last && profile->samples++ % profile->stride != 0) return;

  // A quarter of the file is kept for the apruns, and one row for the totals.
  const auto fixed = profile_size::kFixed + profile->max_bytes / 4 + 4 * nodes.size();
  const auto room = (profile->max_bytes - std::min(fixed, profile->max_bytes)) /
                    (8 + profile_size::kPerCell * nodes.size());
  if (room < (is_last ? 1 : 3)) return;

  auto& row = rows.emplace_back();
  for (const auto& node : nodes) {
    row.time = std::max(row.time, is_last ? end : node.sampled_at);
    row.joules.push_back(node.joules);
    row.measured.push_back(node.measured);
  }
  if (is_last || rows.size() < room) return;
  // The rows hold running totals, so dropping some loses detail and no energy.
  std::size_t index = 0;
  std::erase_if(rows, [&index](const ProfileRow&) { return index++ % 2 == 1; });
  profile->stride *= 2;
}

void Attempt::add_apruns(const basil::Reservation& listed, std::int64_t now) {
  if (!profile) return;
  auto& apruns = profile->apruns;
  for (const auto& application : listed.applications) {
    if (application.is_placeholder()) continue;
    const auto apid = application.id.value();
    if (const auto known = std::ranges::find(apruns, apid, &AprunRecord::apid);
        known != apruns.end()) {
      known->last_seen = now;
    } else if (apruns.size() < profile->max_bytes / 4 / profile_size::kPerAprun) {
      auto& record = apruns.emplace_back(AprunRecord{apid, "", 0, now, now});
      for (const auto& command : application.commands) record.width += command.width;
      if (!application.commands.empty()) record.command = application.commands.front().name;
    } else if (apid > profile->newest_apid) {
      ++profile->apruns_dropped;
    }
    profile->newest_apid = std::max(profile->newest_apid, apid);
  }
}

bool Attempt::is_sampled_to_its_end() const {
  return end > 0 && std::ranges::all_of(
                        nodes, [this](const NodeEnergy& node) { return node.sampled_at >= end; });
}

std::optional<std::uint64_t> Attempt::joules() const {
  double total = 0;
  double measured = 0;
  for (const auto& node : nodes) {
    total += node.joules;
    measured += node.measured;
  }
  if (measured == 0) return std::nullopt;
  return static_cast<std::uint64_t>(std::llround(total));
}

double Attempt::unmeasured() const {
  const double tolerated = std::min(interval / 2, 2.0);
  double total = 0;
  for (const auto& node : nodes) {
    const double missing = end - start - node.measured;
    const double excused = std::clamp(node.first_sampled_at - start, 0.0, tolerated);
    if (missing > excused + kRounding || node.measured == 0) total += missing;
  }
  return total;
}

}  // namespace select_cray
