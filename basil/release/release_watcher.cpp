#include "basil/release/release_watcher.hpp"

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
  report_gone(tracker_.observe(inventory, requested_at, clock_.now()));
  advance_soon();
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
  lists_([this](const Result<Inventory>& list, TimePoint requested_at) {
    report_gone(tracker_.on_list(list, requested_at, clock_.now()));
    if (events_.on_list) events_.on_list(list, requested_at);
    advance_soon();
  });
}

void ReleaseWatcher::release(const ReleaseTracker::ReleaseCall& call) {
  client_.release(call.id, call.pagg, [this, call](const Result<Released>& reply) {
    if (tracker_.on_release(call, reply, clock_.now())) {
      report_gone({call.id});
    } else if (const auto* progress = tracker_.progress(call.id); progress && events_.on_answer) {
      events_.on_answer(call.id, *progress);
    }
    advance();
  });
}

void ReleaseWatcher::report_gone(const std::vector<ReservationId>& gone) const {
  if (!events_.on_gone) return;
  for (const auto id : gone) events_.on_gone(id);
}

}  // namespace basil
