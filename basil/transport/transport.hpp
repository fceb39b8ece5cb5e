#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "basil/protocol/error.hpp"
#include "basil/transport/clock.hpp"

namespace basil {

/// One request and its reply, as bytes.
struct Exchange {
  std::string request;
  TimePoint deadline = kNever;
  /// Gets the reply piece by piece. Returning false ends the exchange.
  std::function<bool(std::string_view)> on_data;
  /// Called once, and never inside start(). A success carries whatever else the other side had to
  /// say, such as an exit status and stderr, to explain a reply that turns out to be bad.
  std::function<void(Result<std::string>)> on_done;
};

class Transport {
 public:
  virtual ~Transport() = default;
  virtual void start(Exchange exchange) = 0;
};

}  // namespace basil
