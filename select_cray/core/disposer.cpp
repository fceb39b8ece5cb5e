#include "select_cray/core/disposer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "basil/protocol/text.hpp"

namespace select_cray {
namespace {

constexpr Duration kKillAgainAfter = std::chrono::seconds{30};

}  // namespace

Disposer::Disposer(basil::Client& client, Scheduler& scheduler, SignalBatcher& signals,
                   Duration kill_wait, OnGone on_gone)
    : clock_{client.clock()},
      scheduler_{scheduler},
      signals_{signals},
      kill_wait_{kill_wait},
      on_gone_{std::move(on_gone)},
      watcher_{
          client,
          {.max_in_flight = client.max_concurrent_calls(), .thrifty = true},
          {.on_gone = [this](ReservationId id) { mark_gone(id); },
           .on_answer = [this](ReservationId id, const auto& progress) { on_answer(id, progress); },
           .on_list =
               [this](const basil::Result<basil::Inventory>& list, TimePoint requested_at) {
                 if (list) send_signals(*list, requested_at);
               }}} {}

void Disposer::dispose(Disposal disposal) {
  const auto id = disposal.target.id;
  watcher_.watch(disposal.target);
  entries_.insert_or_assign(id, Entry{std::move(disposal)});
}

void Disposer::mark_gone(ReservationId id) {
  watcher_.forget(id);
  if (const auto entry = entries_.extract(id))
    on_gone_(id, entry.mapped().disposal.target.batch_id);
}

void Disposer::observe(const basil::Inventory& inventory, TimePoint requested_at) {
  watcher_.observe(inventory, requested_at);
  send_signals(inventory, requested_at);
}

void Disposer::on_answer(ReservationId id, const basil::ReleaseProgress& progress) {
  auto& entry = entries_.at(id);
  if (progress.accepted) entry.released_at = std::min(entry.released_at, clock_.now());
  if (progress.last_error && !std::exchange(entry.error_logged, true)) {
    scheduler_.log(Severity::Error,
                   fmt::format("job {}: RELEASE of reservation {} failed, and will be repeated: {}",
                               basil::printable(entry.disposal.target.batch_id), id.value(),
                               progress.last_error->describe()));
  }
}

bool Disposer::needs_inventory() const {
  const auto now = clock_.now();
  return !watcher_.tracker().lists_work(now) &&
         std::ranges::any_of(entries_, [&](const auto& item) {
           const Entry& entry = item.second;
           return entry.released_at != kNever &&
                  (entry.disposal.terminate || entry.disposal.kill_at <= now);
         });
}

void Disposer::send_signals(const basil::Inventory& inventory, TimePoint requested_at) {
  const auto now = clock_.now();
  std::vector<basil::ApplicationId> to_terminate;
  std::vector<basil::ApplicationId> to_kill;
  for (const auto& reservation : inventory.reservations) {
    const auto found = entries_.find(reservation.id);
    // Only a list from after the RELEASE names every application that there will ever be.
    if (found == entries_.end() || requested_at < found->second.released_at) continue;
    auto& disposal = found->second.disposal;
    if (reservation.batch_id != disposal.target.batch_id) continue;

    if (std::exchange(disposal.terminate, false)) {
      add_applications(reservation, to_terminate);
      disposal.kill_at = std::min(disposal.kill_at, now + kill_wait_);
    } else if (now >= disposal.kill_at) {
      const auto before = to_kill.size();
      add_applications(reservation, to_kill);
      const bool any = to_kill.size() > before;
      disposal.kill_at = any ? now + kKillAgainAfter : kNever;
      if (!any) continue;
      scheduler_.log(Severity::Info,
                     fmt::format("job {}: killing what still runs in reservation {}",
                                 basil::printable(reservation.batch_id), reservation.id.value()));
    }
  }
  signals_.send(SIGCONT, to_terminate);
  signals_.send(SIGTERM, to_terminate);
  signals_.send(SIGKILL, to_kill);
}

}  // namespace select_cray
