// A job's end, and what Slurm is told about nodes.
#include "select_cray/core/controller.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace select_cray {
namespace {

using namespace std::chrono_literals;

/// The stepd usually releases within this time, which spares ALPS a second RELEASE.
constexpr Duration kStepdHeadStart = 3s;

}  // namespace

Controller::Controller(basil::Client& client, Scheduler& scheduler, Apkill apkill,
                       ControllerOptions options)
    : client_{client},
      clock_{client.clock()},
      scheduler_{scheduler},
      options_{std::move(options)},
      signals_{std::move(apkill)},
      disposer_{client, scheduler, signals_, options_.kill_wait,
                [this](ReservationId id, const std::string& batch_id) { on_gone(id, batch_id); }},
      running_{client, scheduler, signals_},
      view_{options_.nodes, options_.settings},
      poller_{client,
              options_.settings.inventory_interval,
              {.on_request = [this] { gone_since_request_.clear(); },
               .on_answer = [this](const auto& inventory,
                                   TimePoint at) { on_inventory(inventory, at); }}} {
  running_.on_idle = [this](JobId id) {
    if (const auto found = jobs_.find(id); found != jobs_.end()) advance(found->second);
  };
  publish();
  tick();
}

void Controller::job_ended(JobEnd end) {
  const auto [entry, is_new] = jobs_.try_emplace(end.id, Job{{end.id, end.user, end.nodes, {}}});
  auto& job = entry->second;
  if (job.end) return;
  running_.forget(end.id);
  to_reserve_.erase({job.retry_at, end.id});
  job.ended_at = clock_.now() - end.ago;

  if (is_new && end.reservation && !is_contested(*end.reservation, end.id)) {
    job.launched = true;
    job.reservation = end.reservation;
    owners_[*end.reservation] = end.id;
  } else if (is_new && !end.never_asked) {
    job.may_exist = true;
    await_inventory(job, std::max(clock_.now(), started_at_ + kSettleTime));
  } else if (!job.may_exist) {
    job.awaits_inventory.reset();
  }
  job.end = std::move(end);
  advance(job);
}

// A ticket can outlive its reservation. If something else has the id now, only an inventory can
// tell whether this job still holds anything.
bool Controller::is_contested(ReservationId id, JobId job) const {
  return owners_.contains(id) || disposer_.has(id) || view_.lists_for_another(id, job);
}

void Controller::advance(Job& job) {
  if (job.calling) return;
  if (job.end) return advance_end(job, *job.end);
  if (!job.decided) advance_start(job);
}

void Controller::advance_end(Job& job, const JobEnd& end) {
  const JobId id = job.start.id;
  if (job.reservation) {
    if (disposer_.has(*job.reservation)) return;
    const bool by_apkill = !end.has_stepd || settings().signals_with_apkill();
    const bool stepd_releases = job.launched && !by_apkill;
    return dispose({.id = *job.reservation,
                    .batch_id = batch_id_of(id),
                    .release_at = job.ended_at + (stepd_releases ? kStepdHeadStart : Duration{})},
                   by_apkill, job.ended_at);
  }
  // Before the first inventory, strays of this job would go unnoticed; but nothing starts either.
  if (job.awaits_inventory || view_.has_stray(id) || running_.is_switching(id)) return;

  const bool was_overdue = job.overdue;
  if (options_.on_finished) options_.on_finished(clock_.now() - job.ended_at);
  jobs_.erase(id);
  if (was_overdue) publish();
  scheduler_.finish(id);

  // Its reservation may have been all that kept another job over maxResv.
  if (!to_reserve_.empty() && to_reserve_.begin()->first > clock_.now()) {
    auto& waiting = jobs_.at(to_reserve_.begin()->second);
    to_reserve_.erase(to_reserve_.begin());
    to_reserve_.emplace(waiting.retry_at = clock_.now(), waiting.start.id);
    reserve_due_jobs();
  }
}

void Controller::dispose(basil::ReleaseTarget target, bool terminate, TimePoint since) {
  const auto patience = settings().apkill_after;
  disposer_.dispose(
      {std::move(target), terminate, patience.count() == 0 ? kNever : since + patience});
}

// The batch id matters: the view may already show the id's next holder.
void Controller::on_gone(ReservationId id, const std::string& batch_id) {
  gone_since_request_.emplace(id, batch_id);
  if (view_.forget(id, batch_id)) publish();
  const auto named = job_of(batch_id);
  const auto found = named ? jobs_.find(*named) : jobs_.end();
  if (found == jobs_.end()) return;
  auto& [job_id, job] = *found;
  if (job.reservation == id) {
    owners_.erase(id);
    job.reservation.reset();
    log(Severity::Debug, job_id, fmt::format("reservation {} is gone", id.value()));
  }
  advance(job);
}

void Controller::await_inventory(Job& job, TimePoint not_before) {
  job.awaits_inventory = not_before;
  poller_.request(not_before);
}

void Controller::tick() {
  const auto now = clock_.now();
  tick_alarm_.set(now + 1s, [this] { tick(); });
  if (disposer_.needs_inventory()) poller_.request(now);

  bool changed = now >= next_drain_;
  const auto limit = settings().release_timeout;
  for (auto& [id, job] : jobs_) {
    if (!job.end || job.overdue || limit.count() == 0 || now < job.ended_at + limit) continue;
    changed = job.overdue = true;
    log(Severity::Error, id,
        fmt::format(
            "ALPS has not let go of reservation {} after {} s; draining its nodes until it does",
            job.reservation ? std::to_string(job.reservation->value()) : "(unknown)",
            limit.count()));
  }
  if (changed) publish();
}

void Controller::publish(bool even_if_unchanged) {
  const auto now = clock_.now();
  Restrictions restrictions{options_.misconfigured.empty() ? alps_trouble_ : options_.misconfigured,
                            {},
                            {},
                            synced_,
                            hardware_,
                            allotment_in(settings())};
  const auto limit = settings().release_timeout;
  for (const auto& [id, job] : jobs_) {
    if (!job.end || limit.count() == 0 || now < job.ended_at + limit) continue;
    const auto reason =
        job.reservation ? fmt::format("job {} ended, but reservation {} is not released",
                                      id.value(), job.reservation->value())
                        : fmt::format("job {} ended, but may still have a reservation", id.value());
    for (const auto node : job.end->nodes) restrictions.drains.emplace(node, reason);
  }
  view_.restrict(restrictions, now);
  next_drain_ = view_.next_change(now);
  if (!even_if_unchanged && restrictions == published_) return;
  published_ = std::move(restrictions);
  scheduler_.set_restrictions(published_);
}

Gauges Controller::gauges() const {
  Gauges gauges{.scheduling = published_.closed.empty(),
                .withheld_nodes = published_.withheld.size(),
                .drained_nodes = published_.drains.size()};
  for (const auto& [id, job] : jobs_) {
    if (job.end) {
      ++gauges.completing_jobs;
      gauges.held_nodes += job.end->nodes.size();
    } else if (!job.decided) {
      ++gauges.starting_jobs;
    }
  }
  for (const auto& [id, entry] : view_.unexplained()) {
    if (entry.kind == Unexplained::Kind::Orphan) ++gauges.orphans;
  }
  return gauges;
}

void Controller::log(Severity severity, JobId job, const std::string& message) {
  scheduler_.log(severity, fmt::format("job {}: {}", job.value(), message));
}

}  // namespace select_cray
