#pragma once

#include <memory>
#include <string>

namespace mock_alps {

class Host;

/// Serves the thin commands on a Unix socket. Anyone may connect; the kernel says who they are.
class SocketServer {
 public:
  SocketServer(Host& host, const std::string& path);
  ~SocketServer();
  SocketServer(const SocketServer&) = delete;
  SocketServer& operator=(const SocketServer&) = delete;

  void kill_applications();
  [[nodiscard]] bool has_applications() const;

 private:
  class Session;
  struct State;
  void accept();

  std::unique_ptr<State> state_;
};

}  // namespace mock_alps
