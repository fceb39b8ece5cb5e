#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>

#include "mock_alps/wire/service.hpp"

namespace mock_alps {

/// Keeps a machine in step with the real clock, for the servers that share it.
class Host {
 public:
  Host(boost::asio::io_context& context, Machine& machine, const Engine& engine)
      : context_{context},
        service_{machine, engine,
                 [this](Duration delay, auto task) { after(delay, std::move(task)); }},
        wake_{context} {}

  /// Everything that touches the machine goes through here.
  void act(const std::function<void()>& action) {
    auto& machine = service_.machine();
    machine.advance(std::chrono::steady_clock::now());
    action();
    machine.advance(machine.now());
    const auto due = machine.next_due();
    if (!due || *due == wake_.expiry()) return;
    wake_.expires_at(*due);
    wake_.async_wait([this](boost::system::error_code error) {
      if (!error) act([] {});
    });
  }

  void after(Duration delay, std::function<void()> task) {
    auto timer = std::make_shared<boost::asio::steady_timer>(context_, delay);
    timer->async_wait(
        [this, timer, task = std::move(task)](boost::system::error_code) { act(task); });
  }

  boost::asio::io_context& context() { return context_; }
  Service& service() { return service_; }

 private:
  boost::asio::io_context& context_;
  Service service_;
  boost::asio::steady_timer wake_;
};

}  // namespace mock_alps
