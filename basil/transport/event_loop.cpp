#include "basil/transport/event_loop.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <map>

namespace basil {
namespace asio = boost::asio;

struct EventLoop::State {
  asio::io_context context{1};
  std::map<TimerId, asio::steady_timer> timers;
  TimerId last_timer = 0;
};

EventLoop::EventLoop() : state_{std::make_unique<State>()} {}

// The timers go before the context, and cancel() tolerates calls from the handlers that die then.
EventLoop::~EventLoop() {
  state_->timers.clear();
  const std::unique_ptr<State> dying = std::move(state_);
}

Clock::TimerId EventLoop::call_at(TimePoint when, std::function<void()> task) {
  const TimerId id = ++state_->last_timer;
  auto& timer = state_->timers.try_emplace(id, state_->context, when).first->second;
  timer.async_wait([this, id, task = std::move(task)](boost::system::error_code) {
    if (state_->timers.erase(id) > 0) task();
  });
  return id;
}

void EventLoop::cancel(TimerId timer) {
  if (state_) state_->timers.erase(timer);
}

void EventLoop::post(std::function<void()> task) { asio::post(state_->context, std::move(task)); }

void EventLoop::run_until(const std::function<bool()>& done) {
  state_->context.restart();
  const auto keep_waiting = asio::make_work_guard(state_->context);
  while (!done()) state_->context.run_one();
}

asio::io_context& EventLoop::context() { return state_->context; }

}  // namespace basil
