#pragma once

#include <sys/types.h>

#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <optional>
#include <string>
#include <vector>

namespace mock_alps {

/// The command that the mock runs. Whatever it starts stays our descendant, daemons included, so
/// that all of it can be ended with it.
class Command {
 public:
  explicit Command(boost::asio::io_context& context);

  void start(const std::vector<std::string>& words);
  static void end_descendants();

  std::optional<int> status;

 private:
  void await_signal();
  void pass_on(int signal);

  boost::asio::signal_set signals_;
  boost::asio::steady_timer patience_;
  pid_t pid_ = 0;
};

}  // namespace mock_alps
