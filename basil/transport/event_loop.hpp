#pragma once

#include <functional>
#include <memory>

#include "basil/transport/clock.hpp"

namespace boost::asio {
class io_context;
}

namespace basil {

/// The real clock, on Boost.Asio. Only post() may be called from another thread. Declare the loop
/// before whatever uses it; its end kills and reaps any child that is still running.
class EventLoop final : public Clock {
 public:
  EventLoop();
  ~EventLoop() override;

  [[nodiscard]] TimePoint now() const override { return std::chrono::steady_clock::now(); }
  TimerId call_at(TimePoint when, std::function<void()> task) override;
  void cancel(TimerId timer) override;

  void post(std::function<void()> task);
  /// Runs tasks until `done` holds after one of them.
  void run_until(const std::function<bool()>& done);
  boost::asio::io_context& context();

  /// Blocks on an asynchronous call: `loop.wait<Result<Engine>>([&](auto h) { c.engine(h); })`.
  template <class Value, class Start>
  Value wait(Start start) {
    std::optional<Value> value;
    start([&value](Value result) { value.emplace(std::move(result)); });
    run_until([&value] { return value.has_value(); });
    return std::move(value).value();
  }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace basil
