#include "select_cray/core/inventory_poller.hpp"

#include <algorithm>

namespace select_cray {

using namespace std::chrono_literals;

InventoryPoller::InventoryPoller(basil::Client& client, Duration interval, Events events)
    : client_{client},
      clock_{client.clock()},
      interval_{interval},
      events_{std::move(events)},
      regular_{clock_.now()},
      earliest_{regular_} {
  schedule();
}

void InventoryPoller::request(TimePoint not_before) {
  wanted_.insert(not_before);
  schedule();
}

void InventoryPoller::schedule() {
  if (in_flight_) return;
  const auto due = wanted_.empty() ? regular_ : std::min(regular_, *wanted_.begin());
  alarm_.set(std::max(due, earliest_), [this] { fetch(); });
}

void InventoryPoller::fetch() {
  in_flight_ = true;
  events_.on_request();
  client_.inventory(basil::InventoryScope::Everything,
                    [this, requested_at = clock_.now()](basil::Result<basil::Inventory> inventory) {
                      on_answer(std::move(inventory), requested_at);
                    });
}

void InventoryPoller::on_answer(basil::Result<basil::Inventory> inventory, TimePoint requested_at) {
  // Believing such a reply would drain every node, or free every held one.
  if (inventory && (inventory->nodes.empty() || !inventory->has_reservations)) {
    inventory = basil::failure(basil::Error::Kind::BadReply,
                               "the inventory lacks its nodes or its ReservationArray");
  } else if (inventory && client_.dialect() == basil::Dialect::V1_0) {
    inventory = basil::failure(basil::Error::Kind::BadReply,
                               "BASIL 1.0 has no batch ids; 1.1 or later is needed");
  }
  const auto now = clock_.now();
  if (inventory) {
    wanted_.erase(wanted_.begin(), wanted_.upper_bound(requested_at));
    pause_after_failure_ = {};
    regular_ = now + interval_;
    earliest_ =
        now + std::min(interval_, std::clamp<Duration>(4 * (now - requested_at), 500ms, 10s));
  } else {
    pause_after_failure_ = std::clamp<Duration>(2 * pause_after_failure_, 500ms, 5s);
    regular_ = earliest_ = now + pause_after_failure_;
  }
  in_flight_ = false;
  schedule();
  events_.on_answer(inventory, requested_at);
}

}  // namespace select_cray
