#pragma once

#include <string>
#include <vector>

#include "basil/transport/event_loop.hpp"
#include "basil/transport/transport.hpp"

namespace basil {

/// Runs a program, without a shell, with the request as its stdin and its stdout as the reply.
/// It gets its own process group, default signal handling and none of our descriptors. However
/// the exchange ends, that group is killed and the child is reaped.
void run_child(EventLoop& loop, const std::vector<std::string>& command, Exchange exchange);

/// One apbasil process for each request.
class ProcessTransport final : public Transport {
 public:
  ProcessTransport(EventLoop& loop, std::string path) : loop_{loop}, path_{std::move(path)} {}
  void start(Exchange exchange) override { run_child(loop_, {path_}, std::move(exchange)); }

 private:
  EventLoop& loop_;
  std::string path_;
};

}  // namespace basil
