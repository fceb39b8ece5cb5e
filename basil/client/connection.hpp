#pragma once

#include <functional>
#include <memory>
#include <string>

#include "basil/client/client.hpp"
#include "basil/config/settings.hpp"
#include "basil/transport/event_loop.hpp"

namespace basil {

/// apbasil or HTTP, with the XMLLog if there is one. `warn` hears of trouble with that log.
std::unique_ptr<Transport> make_transport(EventLoop& loop, const Settings& settings,
                                          std::function<void(const std::string&)> warn = {});

ClientOptions client_options(const Settings& settings);

/// A loop, a transport and a client, set up from cray.conf and destroyed in a safe order.
struct Connection {
  explicit Connection(const Settings& settings) : Connection{settings, client_options(settings)} {}
  Connection(const Settings& settings, ClientOptions options,
             std::function<void(const std::string&)> warn = {})
      : transport{make_transport(loop, settings, std::move(warn))},
        client{loop, *transport, std::move(options)} {}

  /// `wait<Engine>([&](auto done) { client.engine(done); })` blocks until the result is there.
  template <class T, class Start>
  Result<T> wait(Start start) {
    return loop.wait<Result<T>>(std::move(start));
  }

  EventLoop loop;
  std::unique_ptr<Transport> transport;
  Client client;
};

}  // namespace basil
