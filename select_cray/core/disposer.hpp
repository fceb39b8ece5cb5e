#pragma once

#include "basil/release/release_watcher.hpp"
#include "select_cray/core/signal_batcher.hpp"

namespace select_cray {

struct Disposal {
  basil::ReleaseTarget target;
  bool terminate = false;      ///< Send CONT and TERM, and KILL after KillWait.
  TimePoint kill_at = kNever;  ///< ApkillAfter.
};

/// Sees reservations off: RELEASE first, so that no new aprun starts, then any signals, and then
/// the wait until they are gone.
class Disposer {
 public:
  using OnGone = std::function<void(ReservationId, const std::string& batch_id)>;

  Disposer(basil::Client& client, Scheduler& scheduler, SignalBatcher& signals, Duration kill_wait,
           OnGone on_gone);

  void dispose(Disposal disposal);
  /// ALPS has given this id out again, which is proof enough.
  void mark_gone(ReservationId id);
  void observe(const basil::Inventory& inventory, TimePoint requested_at);

  [[nodiscard]] bool has(ReservationId id) const { return entries_.contains(id); }
  [[nodiscard]] bool is_releasing(ReservationId id) const {
    return watcher_.tracker().is_releasing(id);
  }
  /// Signals are due, and only a full inventory can name the applications.
  [[nodiscard]] bool needs_inventory() const;

 private:
  struct Entry {
    Disposal disposal;
    TimePoint released_at = kNever;
    bool error_logged = false;
  };

  void on_answer(ReservationId id, const basil::ReleaseProgress& progress);
  void send_signals(const basil::Inventory& inventory, TimePoint requested_at);

  basil::Clock& clock_;
  Scheduler& scheduler_;
  SignalBatcher& signals_;
  Duration kill_wait_;
  OnGone on_gone_;
  std::map<ReservationId, Entry> entries_;
  basil::ReleaseWatcher watcher_;
};

}  // namespace select_cray
