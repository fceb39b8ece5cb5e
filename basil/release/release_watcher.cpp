#include "basil/release/release_watcher.hpp"

#include <tuple>

namespace basil {

ListSource lists_from(Client& client) {
  return [&client](ListHandler done) {
    client.inventory(InventoryScope::ReservationsOnly,
                     [done = std::move(done), requested_at = client.clock().now()](
                         const Result<Inventory>& list) { done(list, requested_at); });
  };
}

ReleaseWatcher::ReleaseWatcher(Client& client, ReleasePolicy policy, Events events,
                               ListSource lists)
    : client_{client},
      clock_{client.clock()},
      tracker_{policy},
      events_{std::move(events)},
      lists_{lists ? std::move(lists) : lists_from(client)} {}

void ReleaseWatcher::watch(ReleaseTarget target) {
  tracker_.watch(std::move(target), clock_.now());
  advance_soon();
}

void ReleaseWatcher::observe(const Inventory& inventory, TimePoint requested_at) {
  if (report_gone(tracker_.observe(inventory, requested_at, clock_.now()))) advance_soon();
}

// Not at once, so that a batch of new targets is judged as a whole.
void ReleaseWatcher::advance_soon() {
  alarm_.set(clock_.now(), [this] { advance(); });
}

void ReleaseWatcher::advance() {
  const auto step = tracker_.next(clock_.now());
  alarm_.set(step.wake_at, [this] { advance(); });
  for (const auto& call : step.releases) release(call);
  if (!step.list) return;
  // Handlers and the list source are called through copies, which outlive the watcher.
  ListSource{lists_}(
      [this, alive = lifetime_.watch()](const Result<Inventory>& list, TimePoint requested_at) {
        if (alive.expired() || !report_gone(tracker_.on_list(list, requested_at, clock_.now())))
          return;
        advance_soon();
        if (const auto on_list = events_.on_list) on_list(list, requested_at);
      });
}

void ReleaseWatcher::release(const ReleaseTracker::ReleaseCall& call) {
  client_.release(call.id, call.pagg,
                  [this, alive = lifetime_.watch(), call](const Result<Released>& reply) {
                    if (!alive.expired()) on_release(call, reply);
                    if (!alive.expired()) advance();
                  });
}

void ReleaseWatcher::on_release(const ReleaseTracker::ReleaseCall& call,
                                const Result<Released>& reply) {
  if (tracker_.on_release(call, reply, clock_.now())) {
    std::ignore = report_gone({call.id});
    return;
  }
  const auto* progress = tracker_.progress(call.id);
  // The handler gets a copy, since it may make the tracker forget the original.
  if (const auto on_answer = events_.on_answer; on_answer && progress != nullptr)
    on_answer(call.id, ReleaseProgress{*progress});
}

bool ReleaseWatcher::report_gone(const std::vector<ReservationId>& gone) const {
  const auto alive = lifetime_.watch();
  const auto on_gone = events_.on_gone;
  for (const auto id : gone) {
    if (on_gone && !alive.expired()) on_gone(id);
  }
  return !alive.expired();
}

}  // namespace basil
