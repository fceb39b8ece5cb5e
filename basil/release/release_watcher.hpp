#pragma once

#include <functional>

#include "basil/client/client.hpp"
#include "basil/release/release_tracker.hpp"

namespace basil {

using ListHandler = std::function<void(const Result<Inventory>&, TimePoint requested_at)>;
/// Fetches a reservations-only inventory, perhaps one that another process asked for.
using ListSource = std::function<void(ListHandler)>;

/// Releases reservations and reports each once it is gone: a ReleaseTracker's questions, put to a
/// client. It never gives up; its owner decides how long to wait. A handler of its events may call
/// it, or destroy it.
class ReleaseWatcher {
 public:
  struct Events {
    std::function<void(ReservationId)> on_gone{};
    /// Every answer to a RELEASE that leaves the reservation waiting.
    std::function<void(ReservationId, const ReleaseProgress&)> on_answer{};
    /// Every list, after on_gone.
    ListHandler on_list{};
  };

  ReleaseWatcher(Client& client, ReleasePolicy policy, Events events, ListSource lists = {});

  void watch(ReleaseTarget target);
  void forget(ReservationId id) { tracker_.forget(id); }
  /// Makes use of an inventory that was fetched for another reason.
  void observe(const Inventory& inventory, TimePoint requested_at);
  [[nodiscard]] const ReleaseTracker& tracker() const { return tracker_; }

 private:
  void advance_soon();
  void advance();
  void release(const ReleaseTracker::ReleaseCall& call);
  void on_release(const ReleaseTracker::ReleaseCall& call, const Result<Released>& reply);
  /// False if a handler has destroyed the watcher.
  [[nodiscard]] bool report_gone(const std::vector<ReservationId>& gone) const;

  Client& client_;
  Clock& clock_;
  ReleaseTracker tracker_;
  Events events_;
  ListSource lists_;
  Alarm alarm_{clock_};
  Lifetime lifetime_;
};

/// Asks ALPS itself.
ListSource lists_from(Client& client);

}  // namespace basil
