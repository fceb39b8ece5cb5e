#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

namespace basil {

using Duration = std::chrono::steady_clock::duration;
using TimePoint = std::chrono::steady_clock::time_point;
inline constexpr TimePoint kNever = TimePoint::max();

inline double to_seconds(Duration duration) {
  return std::chrono::duration<double>{duration}.count();
}
inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>{seconds});
}

/// Time and timers, real or simulated. Tasks run one at a time, and never inside call_at().
class Clock {
 public:
  using TimerId = std::uint64_t;

  virtual ~Clock() = default;
  [[nodiscard]] virtual TimePoint now() const = 0;
  virtual TimerId call_at(TimePoint when, std::function<void()> task) = 0;
  /// Harmless for a timer that has fired.
  virtual void cancel(TimerId timer) = 0;

  TimerId call_after(Duration delay, std::function<void()> task) {
    return call_at(now() + delay, std::move(task));
  }
};

/// One pending timer, which is replaced by the next and ends with its owner.
class Alarm {
 public:
  explicit Alarm(Clock& clock) : clock_{clock} {}
  ~Alarm() { cancel(); }
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  void set(TimePoint when, std::function<void()> task) {
    cancel();
    if (when != kNever) timer_ = clock_.call_at(when, std::move(task));
  }
  void cancel() {
    if (timer_) clock_.cancel(*timer_);
    timer_.reset();
  }

 private:
  Clock& clock_;
  std::optional<Clock::TimerId> timer_;
};

/// A member that lets callbacks find out whether its owner still exists. A copy is a new owner.
class Lifetime {
 public:
  Lifetime() = default;
  Lifetime(const Lifetime& /*other*/) {}
  Lifetime& operator=(const Lifetime&) = delete;
  ~Lifetime() = default;

  /// Expires when the owner is destroyed.
  [[nodiscard]] std::weak_ptr<const void> watch() const { return token_; }

 private:
  std::shared_ptr<const void> token_ = std::make_shared<char>();
};

}  // namespace basil
