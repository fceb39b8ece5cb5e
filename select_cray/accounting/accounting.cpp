#include "select_cray/accounting/accounting.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "basil/client/procedures.hpp"
#include "basil/release/release_tracker.hpp"
#include "basil/transport/child_process.hpp"
#include "select_cray/accounting/capmc.hpp"

namespace select_cray {
namespace {

using namespace std::chrono_literals;

/// CAPMC's samples may be 30 s old, so one from after a job's end can take this long to appear.
constexpr double kLagSeconds = 35;
constexpr std::size_t kMostWriters = 2;
constexpr Duration kWriteTimeout = 30s;
constexpr Duration kWriteAgainAfter = 60s;
constexpr double kKeepUnwrittenSeconds = 7 * 24 * 3600;

}  // namespace

Accounting::Accounting(basil::EventLoop& loop, basil::Client& client, Logger log,
                       const basil::Settings& settings, AccountingOptions options)
    : loop_{loop},
      client_{client},
      log_{std::move(log)},
      settings_{settings},
      options_{std::move(options)},
      store_{options_.state_directory,
             [this](const std::string& text) { log_(Severity::Error, text); }} {
  capmc_ = connect_to_capmc(loop, settings);
  for (auto& attempt : store_.load()) {
    const Key key{attempt.job, attempt.number};
    entries_.emplace(key, Entry{std::move(attempt)});
  }
  if (!entries_.empty()) soon();
}

std::string Accounting::unprofiled(std::optional<basil::ProfileSeries> asked) const {
  const auto series = asked.value_or(settings_.profile_default);
  const bool has_directory = !settings_.profile_dir.empty();
  std::vector<std::string_view> missing;
  if (series.energy && !(capmc_ && has_directory)) missing.emplace_back("energy");
  if (series.task && !has_directory) missing.emplace_back("task");
  if (series.lustre) missing.emplace_back("lustre");
  if (series.network) missing.emplace_back("network");
  return fmt::format("{}", fmt::join(missing, ","));
}

void Accounting::begin(Attempt attempt, std::optional<basil::ProfileSeries> asked) {
  const auto series = asked.value_or(settings_.profile_default);
  if (!settings_.profile_dir.empty() && (series.energy || series.task))
    attempt.profile = {series.energy && capmc_, settings_.profile_max_bytes};
  attempt.energy_owed = capmc_ != nullptr;
  attempt.interval = basil::to_seconds(settings_.energy_interval);
  const Key key{attempt.job, attempt.number};
  if ((attempt.profile || attempt.energy_owed) && !entries_.contains(key)) {
    end(JobId{attempt.job}, attempt.start);
    store_.save(attempt);
    entries_.emplace(key, Entry{std::move(attempt)});
    next_list_ = std::min(next_list_, loop_.now() + 500ms);
    soon();
  }
}

void Accounting::end(JobId job, double when) {
  for (auto entry = entries_.lower_bound({job.value(), 0});
       entry != entries_.end() && entry->first.first == job.value(); ++entry) {
    auto& attempt = entry->second.attempt;
    if (attempt.end > 0) continue;
    attempt.end = std::max(when, attempt.start);
    store_.save(attempt);
    soon();
  }
}

void Accounting::end_all_but(const std::set<JobId>& jobs) {
  for (const auto& [key, entry] : entries_) {
    if (!jobs.contains(JobId{key.first})) end(JobId{key.first}, unix_now());
  }
}

// A short delay lets jobs that start or end together share one request.
void Accounting::soon() {
  next_tick_ = std::min(next_tick_, loop_.now() + 50ms);
  alarm_.set(next_tick_, [this] { tick(); });
}

void Accounting::tick() {
  next_tick_ = loop_.now() + 250ms;
  sample_energy();
  list_apruns();
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (!settle(entry->second)) {
      ++entry;
      continue;
    }
    store_.remove(entry->second.attempt);
    entry = entries_.erase(entry);
  }
  if (entries_.empty()) next_tick_ = kNever;
  alarm_.set(next_tick_, [this] { tick(); });
}

void Accounting::sample_energy() {
  const auto now = loop_.now();
  const bool all = now >= next_full_sample_;
  if (!capmc_ || sampling_ || (!all && now < next_sample_)) return;
  // Between the regular samples, only for jobs that have just started or ended.
  std::set<std::uint32_t> nids;
  for (const auto& [key, entry] : entries_) {
    const auto& attempt = entry.attempt;
    if (!attempt.energy_owed) continue;
    for (const auto& node : attempt.nodes) {
      const bool is_new = node.sampled_at == 0 && unix_now() < attempt.start + attempt.interval;
      if (attempt.end > 0 ? node.sampled_at < attempt.end : all || is_new) nids.insert(node.nid);
    }
  }
  if (nids.empty()) return;
  if (all) next_full_sample_ = now + settings_.energy_interval;
  sampling_ = true;
  read_energy(loop_, *capmc_, {nids.begin(), nids.end()}, [this](const EnergyReading& reading) {
    sampling_ = false;
    const bool fails = !reading.trouble.empty();
    next_sample_ = loop_.now() + (fails ? 2s : 500ms);
    if (fails && !capmc_fails_)
      log_(Severity::Error, "energy is not being measured in full: " + reading.trouble);
    if (!fails && capmc_fails_) log_(Severity::Info, "CAPMC answers in full again");
    capmc_fails_ = fails;
    for (auto& [key, entry] : entries_) {
      auto& attempt = entry.attempt;
      const auto is_sampled = [&](const NodeEnergy& node) {
        return reading.samples.contains(node.nid);
      };
      if (!attempt.energy_owed || std::ranges::none_of(attempt.nodes, is_sampled)) continue;
      attempt.add_samples(reading.samples);
      store_.save(attempt);
    }
  });
}

void Accounting::list_apruns() {
  const auto is_watched = [](const auto& item) {
    return item.second.attempt.profile && item.second.attempt.end == 0;
  };
  if (listing_ || loop_.now() < next_list_ || std::ranges::none_of(entries_, is_watched)) return;
  listing_ = true;
  basil::list_reservations(client_, [this](const basil::Result<basil::Inventory>& list) {
    listing_ = false;
    const bool cheap = list && list->nodes.empty();
    next_list_ =
        loop_.now() + (cheap ? 4 * basil::list_interval(list->reservations.size(), SIZE_MAX)
                             : Duration{settings_.inventory_interval});
    if (!list) return;
    for (const auto& listed : list->reservations) {
      const auto job = job_of(listed.batch_id).value_or(JobId{}).value();
      for (auto entry = entries_.lower_bound({job, 0});
           entry != entries_.end() && entry->first.first == job; ++entry) {
        auto& attempt = entry->second.attempt;
        if (!attempt.profile || attempt.end > 0 || attempt.reservation != listed.id.value())
          continue;
        const auto known = attempt.profile->apruns.size();
        attempt.add_apruns(listed, std::time(nullptr));
        if (attempt.profile->apruns.size() != known) store_.save(attempt);
      }
    }
  });
}

bool Accounting::settle(Entry& entry) {
  auto& attempt = entry.attempt;
  if (attempt.end == 0) return false;
  if (attempt.energy_owed) {
    // A restarted controller gives CAPMC a chance first, however long ago the job ended.
    const bool may_come = unix_now() < attempt.end + kLagSeconds || loop_.now() < started_at_ + 5s;
    if (capmc_ && !attempt.is_sampled_to_its_end() && may_come) return false;
    if (!options_.record_energy(attempt)) return false;
    attempt.energy_owed = false;
    attempt.close_profile();
    if (attempt.profile) store_.save(attempt);
  }
  if (!attempt.profile) return true;
  if (entry.write_at == kNever) return false;
  if (unix_now() > attempt.end + kKeepUnwrittenSeconds) {
    warn(attempt, "its profile could not be written for a week, and is dropped");
    return true;
  }
  if (loop_.now() >= entry.write_at && writers_ < kMostWriters && !settings_.profile_dir.empty())
    write_profile(entry);
  return false;
}

// In another process, which a hung file system can block without harm. Until it succeeds, the
// profile stays in the state directory.
void Accounting::write_profile(Entry& entry) {
  ++writers_;
  entry.write_at = kNever;
  basil::run_child(loop_, {options_.profile_writer, settings_.profile_dir},
                   {write_attempt(entry.attempt), loop_.now() + kWriteTimeout,
                    [](std::string_view) { return true; },
                    [this, &entry](const basil::Result<std::string>& ending) {
                      const auto trouble = ending ? *ending : ending.error().describe();
                      // A writer that is stuck in the kernel outlives its kill. Keep its place
                      // taken for a while, so that they do not pile up.
                      loop_.call_after(ending ? Duration{} : 10 * kWriteAgainAfter,
                                       [this] { --writers_; });
                      if (trouble.empty()) return entry.attempt.profile.reset();
                      if (!std::exchange(entry.write_failed, true))
                        warn(entry.attempt, "its profile is not written yet: " + trouble);
                      entry.write_at = loop_.now() + kWriteAgainAfter;
                    }});
}

void Accounting::warn(const Attempt& attempt, const std::string& message) {
  log_(Severity::Error,
       fmt::format("job {}: reservation {}: {}", attempt.job, attempt.reservation, message));
}

}  // namespace select_cray
