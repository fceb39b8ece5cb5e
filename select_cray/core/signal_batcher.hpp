#pragma once

#include <deque>

#include "select_cray/core/scheduler.hpp"

namespace select_cray {

/// Runs one apkill at a time, for many applications at once. What is asked for first goes first.
class SignalBatcher {
 public:
  explicit SignalBatcher(Apkill apkill) : apkill_{std::move(apkill)} {}

  void send(int signal, const std::vector<basil::ApplicationId>& applications) {
    constexpr std::size_t kMostPerRun = 500;
    for (std::size_t index = 0; index < applications.size(); ++index) {
      if (index % kMostPerRun == 0) queue_.push_back({signal, {}});
      queue_.back().applications.push_back(applications[index]);
    }
    run_next();
  }

 private:
  struct Batch {
    int signal;
    std::vector<basil::ApplicationId> applications;
  };

  void run_next() {
    if (running_ || queue_.empty()) return;
    running_ = true;
    const Batch batch = std::move(queue_.front());
    queue_.pop_front();
    apkill_(batch.signal, batch.applications, [this] {
      running_ = false;
      run_next();
    });
  }

  Apkill apkill_;
  std::deque<Batch> queue_;
  bool running_ = false;
};

/// Appends a reservation's real applications, leaving out its placeholder.
inline void add_applications(const basil::Reservation& reservation,
                             std::vector<basil::ApplicationId>& into) {
  for (const auto& application : reservation.applications) {
    if (!application.is_placeholder()) into.push_back(application.id);
  }
}

}  // namespace select_cray
