#pragma once

#include "basil/client/client.hpp"
#include "select_cray/core/scheduler.hpp"

namespace select_cray {

/// Fetches full inventories: regularly, and sooner when asked, but never back to back.
class InventoryPoller {
 public:
  struct Events {
    std::function<void()> on_request;
    std::function<void(const basil::Result<basil::Inventory>&, TimePoint requested_at)> on_answer;
  };

  InventoryPoller(basil::Client& client, Duration interval, Events events);

  /// Asks for an inventory that is requested at `not_before` or later.
  void request(TimePoint not_before);

 private:
  void schedule();
  void fetch();
  void on_answer(basil::Result<basil::Inventory> inventory, TimePoint requested_at);

  basil::Client& client_;
  basil::Clock& clock_;
  Duration interval_;
  Events events_;
  basil::Alarm alarm_{clock_};
  std::set<TimePoint> wanted_;
  TimePoint regular_;
  TimePoint earliest_;
  Duration pause_after_failure_{};
  bool in_flight_ = false;
};

}  // namespace select_cray
