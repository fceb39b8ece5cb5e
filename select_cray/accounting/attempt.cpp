#include "select_cray/accounting/attempt.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace select_cray {
namespace {

/// No node draws this much. A counter that says so has been replaced by another.
constexpr double kImplausibleWatts = 100'000;
/// A stretch between two samples that is only partly the job's is shared out by time, but only if
/// it is this short, in intervals. A longer one would be a guess.
constexpr double kLongestShared = 3;
/// What sums of Unix times may be off by, in seconds.
constexpr double kRounding = 0.01;

std::uint64_t sum_of(const std::vector<std::uint64_t>& joules) {
  return std::accumulate(joules.begin(), joules.end(), std::uint64_t{0});
}

// slurmdbd tells a job's rows apart by the second of submission, which for a resize is its own. So
// a row that ends in the second in which it began may be overwritten, and the next gets its energy.
std::vector<std::uint64_t> on_lasting_rows(std::vector<std::uint64_t> joules,
                                           const std::vector<SacctRecord>& records) {
  for (std::size_t next = 1; next < joules.size(); ++next) {
    if (records[next].start <= records[next - 1].start)
      joules[next] += std::exchange(joules[next - 1], 0);
  }
  return joules;
}

}  // namespace

bool Attempt::set_suspended(bool suspended, double when) {
  if (end > 0 || suspended == is_suspended()) return false;
  when = std::max(when, pauses.empty() ? start : std::max(pauses.back().start, pauses.back().end));
  if (suspended) {
    pauses.push_back({when});
  } else {
    pauses.back().end = when;
  }
  return true;
}

bool Attempt::note_record(const SacctRecord& record) {
  auto& last = records.back();
  if (end > 0) return false;
  if (record.db_index != last.db_index) {
    records.push_back(record);
    comment.clear();
    return true;
  }
  if (last.tres == record.tres && !last.node_list.empty()) return false;
  last.tres = record.tres;
  last.node_list = record.node_list;
  return true;
}

double Attempt::charged_between(double from, double until) const {
  from = std::max(from, start);
  if (end > 0) until = std::min(until, end);
  double seconds = std::max(until - from, 0.0);
  for (auto pause = pauses.rbegin(); pause != pauses.rend(); ++pause) {
    if (pause->end > 0 && pause->end <= from) break;
    const double pause_end = pause->end > 0 ? std::min(pause->end, until) : until;
    seconds -= std::max(pause_end - std::max(pause->start, from), 0.0);
  }
  return seconds;
}

std::vector<double> Attempt::boundaries_after(double from) const {
  std::vector<double> moments{start, end};
  for (std::size_t index = 1; index < records.size(); ++index)
    moments.push_back(records[index].start);
  for (auto pause = pauses.rbegin(); pause != pauses.rend(); ++pause) {
    moments.insert(moments.end(), {pause->start, pause->end});
    if (pause->start <= from) break;
  }
  std::erase_if(moments, [from](double moment) { return moment <= from; });
  return moments;
}

void Attempt::add_sample(NodeEnergy& node, const EnergySample& sample) {
  const auto [time, counter] = sample;
  const double from = std::max(node.sampled_at, metered_from);
  const double length = time - node.sampled_at;
  const double inside = charged_between(from, time);
  const auto used = static_cast<double>(counter - node.counter);
  // A counter that fell was reset, and what it had counted since the last sample is unknown.
  const bool usable = node.sampled_at > 0 && counter >= node.counter &&
                      used <= kImplausibleWatts * std::max(length, 1.0);
  if (usable && inside > 0 && (inside >= length - 1e-6 || length <= kLongestShared * interval)) {
    node.joules += used * inside / length;
    node.measured += inside;
    for (std::size_t index = 0; index < records.size(); ++index) {
      const double until = index + 1 < records.size() ? records[index + 1].start : time;
      const double since = index > 0 ? records[index].start : from;
      records[index].joules +=
          used * charged_between(std::max(from, since), std::min(time, until)) / length;
    }
  }
  if (node.first_sampled_at == 0) node.first_sampled_at = time;
  node.sampled_at = time;
  node.counter = counter;
}

bool Attempt::add_samples(const EnergySamples& samples) {
  bool changed = false;
  bool advanced = false;
  for (auto& node : nodes) {
    const auto found = samples.find(node.nid);
    if (found == samples.end()) continue;
    for (const auto& sample : found->second) {
      if (sample.time <= node.sampled_at || (end > 0 && node.sampled_at >= end)) continue;
      add_sample(node, sample);
      changed = true;
      advanced = sample.time > start && (end == 0 || sample.time < end);
    }
  }
  if (advanced) add_row(false);
  return changed;
}

void Attempt::close_profile() { add_row(true); }

void Attempt::add_row(bool is_last) {
  if (!profile || !profile->with_energy) return;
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

bool Attempt::is_sampled_to_its_end() const {
  return end > 0 && std::ranges::all_of(
                        nodes, [this](const NodeEnergy& node) { return node.sampled_at >= end; });
}

double Attempt::unmeasured() const {
  const double charged = charged_between(start, end);
  double total = 0;
  for (const auto& node : nodes) {
    const double missing = charged - node.measured;
    if (missing > kRounding || node.measured == 0) total += missing;
  }
  return total;
}

double Attempt::node_seconds() const {
  return charged_between(start, end) * static_cast<double>(nodes.size());
}

std::optional<std::uint64_t> Attempt::joules_of(const Aprun& aprun) const {
  // RUR's times are rounded down, and without them only the end is known.
  const double from = aprun.timed || aprun.first_seen != 0 ? static_cast<double>(aprun.start) : 0;
  const auto pause = std::ranges::partition_point(
      pauses, [from](const Pause& each) { return each.end > 0 && std::floor(each.end) <= from; });
  const bool overlaps = pause != pauses.end() && pause->start < static_cast<double>(aprun.end);
  return overlaps || from + 1 < metered_from ? std::nullopt : aprun.joules;
}

std::size_t Attempt::record_of(const Aprun& aprun) const {
  // Not by its start, which RUR may correct after slurmdbd has heard of it.
  const auto found = static_cast<double>(aprun.first_seen != 0 ? aprun.first_seen : aprun.start);
  std::size_t index = 0;
  while (index + 1 < records.size() && records[index + 1].start < found) ++index;
  return index;
}

bool Attempt::has_capmc_figures() const {
  return std::ranges::any_of(nodes, [](const NodeEnergy& node) { return node.measured > 0; });
}

double Attempt::end_of_record(std::size_t index) const {
  if (index + 1 < records.size()) return records[index + 1].start;
  // If a suspended job is ended, Slurm dates that back to its suspension.
  return is_suspended() ? pauses.back().start : end;
}

std::vector<std::uint64_t> Attempt::joules_by_record() const {
  std::vector<std::uint64_t> by_rur;
  for (const auto& [apid, aprun] : apruns.all()) {
    const auto used = joules_of(aprun);
    if (!used) continue;
    by_rur.resize(records.size());
    by_rur[record_of(aprun)] += *used;
  }
  if (!has_capmc_figures()) return on_lasting_rows(by_rur, records);

  std::vector<std::uint64_t> totals;
  totals.reserve(records.size());
  for (const auto& record : records)
    totals.push_back(static_cast<std::uint64_t>(std::llround(record.joules)));
  // CAPMC's samples are a second apart, so its figure is an estimate at the job's start and end.
  // RUR reads the counters as an aprun starts and ends, and the job used at least that.
  totals.front() += sum_of(by_rur) - std::min(sum_of(by_rur), sum_of(totals));
  return on_lasting_rows(totals, records);
}

std::optional<std::uint64_t> Attempt::joules() const {
  const auto totals = joules_by_record();
  if (totals.empty()) return std::nullopt;
  return sum_of(totals);
}

std::string Attempt::energy_gap() const {
  if (metered && (has_capmc_figures() || !joules())) {
    if (unmeasured() == 0) return "";
    return fmt::format("ALPS energy incomplete: {:.0f} of {:.0f} node-seconds were not measured",
                       std::ceil(unmeasured()), std::ceil(node_seconds()));
  }
  if (metered) return "ALPS energy incomplete: CAPMC gave nothing, so only apruns were measured";
  bool has_figures = false;
  std::uint64_t missing = apruns.tally.dropped;
  for (const auto& [apid, aprun] : apruns.all()) {
    has_figures = has_figures || aprun.joules;
    missing += joules_of(aprun) ? 0U : 1U;
  }
  if (!has_figures || missing == 0) return "";
  return fmt::format("ALPS energy incomplete: {} of {} apruns were not measured", missing,
                     apruns.all().size() + apruns.tally.dropped);
}

}  // namespace select_cray
