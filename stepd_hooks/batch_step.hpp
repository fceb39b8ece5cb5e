#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "basil/client/ticket.hpp"
#include "basil/config/settings.hpp"
#include "basil/release/release_tracker.hpp"

namespace stepd_hooks {

/// The controller's record of the job.
struct JobRecord {
  bool running = false;
  std::optional<basil::Ticket> ticket;
  std::optional<basil::Duration> time_left;  ///< Unset if there is no limit.
};

/// What the hooks know of their step. None of it comes from the job's environment, which belongs
/// to the user, while the hooks run as root.
struct StepContext {
  std::uint32_t job_id = 0;
  std::string user;
  basil::PaggId session;
  std::string cray_conf;
  std::string shared_directory;
  basil::Duration hook_limit = std::chrono::seconds{30};
  /// Nothing if the controller has not answered within the given time.
  std::function<std::optional<JobRecord>(basil::Duration)> ask_controller;
  std::function<void(const std::string&)> log;
};

/// One batch script's use of its reservation.
class BatchStep {
 public:
  explicit BatchStep(StepContext context) : context_{std::move(context)} {}

  /// Before the script, which must not run unless this succeeds. A job without nodes has no id.
  basil::Result<std::optional<basil::ReservationId>> confirm();

  /// What the job's owner should be told, once confirm() has succeeded. Usually empty.
  [[nodiscard]] const std::string& notice() const { return notice_; }

  /// After the script. Whatever this leaves undone, the controller does.
  void release();

 private:
  [[nodiscard]] basil::TimePoint within_time_limit(basil::TimePoint wanted) const;
  void note_time_left(const JobRecord& record);

  StepContext context_;
  basil::Settings settings_;  ///< Read once, so that a job keeps those that it started with.
  std::string notice_;
  std::optional<basil::Dialect> dialect_;
  std::optional<basil::ReleaseTarget> target_;
  basil::TimePoint time_limit_ = basil::kNever;
};

}  // namespace stepd_hooks
