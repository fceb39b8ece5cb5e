#pragma once

#include <memory>
#include <mutex>
#include <thread>

#include "basil/transport/event_loop.hpp"
#include "select_cray/accounting/accounting.hpp"
#include "select_cray/core/controller.hpp"

namespace select_cray {

struct RuntimeOptions {
  std::string cray_conf;
  Nodes nodes;
  Duration kill_wait = std::chrono::seconds{30};
  /// Runs once on the thread. It returns what is wrong with Slurm's own configuration, if anything.
  std::function<std::string()> check_setup{};
  /// Runs on the thread every second.
  std::function<void()> each_second{};
  AccountingOptions accounting{};
};

/// The one thread that reads cray.conf, talks to ALPS and runs the core. Slurm's hooks only post
/// to it, so nothing here happens under their locks.
class Runtime {
 public:
  Runtime(Scheduler& scheduler, RuntimeOptions options);
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// From any thread. Tasks run in order; after stop() they are dropped.
  void post(std::function<void(Controller&)> task);
  /// Does not wait, so it is safe under a lock that the thread may want.
  void stop();
  /// Only on the runtime's thread.
  Accounting& accounting();

 private:
  struct Parts;
  void run() noexcept;
  void serve();
  void tick();

  Scheduler& scheduler_;
  RuntimeOptions options_;
  std::mutex loop_mutex_;
  std::unique_ptr<basil::EventLoop> loop_ = std::make_unique<basil::EventLoop>();
  std::unique_ptr<Parts> parts_;  ///< Like the next, only for the thread.
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace select_cray
