#pragma once

#include "basil/client/client.hpp"
#include "select_cray/core/signal_batcher.hpp"

namespace select_cray {

/// What happens to a job while it runs: suspension, resumption and a preemption's warning.
class RunningJobs {
 public:
  RunningJobs(basil::Client& client, Scheduler& scheduler, SignalBatcher& signals)
      : client_{client}, scheduler_{scheduler}, signals_{signals} {}

  /// If a switch is under way, only the latest wish is carried out after it.
  void switch_job(JobId job, ReservationId reservation, basil::SwitchAction action);
  /// Sends the signal to the applications, once, and leaves the reservation open.
  void warn(JobId job, ReservationId reservation, int signal);
  void forget(JobId job);
  [[nodiscard]] bool is_switching(JobId job) const { return switches_.contains(job); }

  /// Called when a switch of a forgotten job is over.
  std::function<void(JobId)> on_idle;

 private:
  struct Switch {
    ReservationId reservation;
    basil::SwitchAction wanted;
    bool forgotten = false;
  };

  void run_switch(JobId job);
  void end_switch(JobId job, basil::SwitchAction action, const basil::Result<void>& result);
  void fetch_applications();

  basil::Client& client_;
  Scheduler& scheduler_;
  SignalBatcher& signals_;
  std::map<JobId, Switch> switches_;
  std::map<JobId, std::pair<ReservationId, int>> to_warn_;
  bool listing_ = false;
};

}  // namespace select_cray
