#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mock_alps/wire/frames.hpp"

namespace mock_alps {

struct Frame {
  FrameType type;
  std::string payload;
};

/// A blocking connection to the server. No Asio here: these commands start thousands of times.
class Link {
 public:
  /// Finds the socket beside the path that this program was run by, or else in MOCK_ALPS_SOCKET.
  /// Sends the command's name and arguments. Throws if there is no server.
  explicit Link(const std::vector<std::string>& command);
  ~Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  void send(FrameType type, std::string_view payload) const;
  /// Output and errors go straight to our own streams. Nothing once the server has hung up.
  [[nodiscard]] std::optional<Frame> receive() const;
  [[nodiscard]] int descriptor() const { return socket_; }

 private:
  bool read_exactly(char* into, std::size_t size) const;

  int socket_;
};

/// Has the server run a command, and returns its exit status.
int relay(const std::vector<std::string>& command);

/// The status in the server's last frame.
int exit_status_in(const std::optional<Frame>& frame);

}  // namespace mock_alps
