#include "select_cray/runtime/runtime.hpp"

#include <fmt/core.h>

#include <csignal>
#include <future>

#include "basil/client/connection.hpp"
#include "basil/config/cray_conf.hpp"
#include "basil/transport/child_process.hpp"
#include "basil/transport/files.hpp"
#include "select_cray/runtime/metrics.hpp"

namespace select_cray {
namespace {

using namespace std::chrono_literals;

constexpr Duration kMetricsInterval = 5s;

ControllerOptions configure(const RuntimeOptions& options, Scheduler& scheduler) {
  auto conf = basil::read_optional_cray_conf(options.cray_conf);
  for (const auto& notice : conf.notices) scheduler.log(Severity::Info, notice);
  if (auto problem = options.check_setup ? options.check_setup() : ""; !problem.empty()) {
    conf.errors.push_back(std::move(problem));
  }
  for (const auto& error : conf.errors) scheduler.log(Severity::Error, error);

  ControllerOptions result{std::move(conf.settings), options.nodes, options.kill_wait};
  if (conf.errors.empty()) return result;
  scheduler.log(Severity::Error,
                "no job starts until that is fixed and you run 'scontrol reconfigure'");
  result.misconfigured = conf.errors.front();
  // The valid lines still let ended jobs go, but they are not trusted with anything destructive.
  result.settings.orphan_action = basil::OrphanAction::Report;
  result.settings.apkill_after = {};
  return result;
}

}  // namespace

struct Runtime::Parts {
  Parts(basil::EventLoop& event_loop, Scheduler& slurm, ControllerOptions options,
        const AccountingOptions& accounting_options)
      : loop{event_loop},
        scheduler{slurm},
        transport{basil::make_transport(
            loop, options.settings,
            [this](const std::string& text) { scheduler.log(Severity::Error, text); })},
        client{loop, *transport, counted(basil::client_options(options.settings))},
        controller{client, scheduler,
                   [this](int signal, const auto& applications, auto done) {
                     apkill(signal, applications, std::move(done));
                   },
                   counted(std::move(options))},
        accounting{loop, client, scheduler, controller.settings(), accounting_options} {}

  basil::ClientOptions counted(basil::ClientOptions options) {
    options.on_call = [this](const basil::CallRecord& call) { metrics.count_call(call); };
    return options;
  }

  ControllerOptions counted(ControllerOptions options) {
    options.on_finished = [this](Duration took) { metrics.count_release(took); };
    return options;
  }

  void apkill(int signal, const std::vector<basil::ApplicationId>& applications,
              std::function<void()> done) {
    const auto& settings = controller.settings();
    std::vector<std::string> command{settings.apkill, fmt::format("-{}", signal)};
    for (const auto id : applications) command.push_back(std::to_string(id.value()));
    metrics.count_apkill();
    // Always bounded: later signals queue behind this one.
    const Duration limit = settings.apbasil_timeout.count() == 0 ? 60s : settings.apbasil_timeout;
    basil::run_child(loop, command,
                     {.request = {},
                      .deadline = loop.now() + limit,
                      .on_data = [](std::string_view) { return true; },
                      .on_done =
                          [this, done = std::move(done)](const basil::Result<std::string>& ending) {
                            // An application that ended by itself meanwhile makes apkill complain
                            // too.
                            if (!ending) scheduler.log(Severity::Error, ending.error().describe());
                            if (ending && !ending->empty()) scheduler.log(Severity::Info, *ending);
                            done();
                          }});
  }

  // On a thread of its own, so that a hung file system does not stop releases.
  void write_metrics() {
    const auto& path = controller.settings().metrics_file;
    if (path.empty() || loop.now() < next_metrics) return;
    if (metrics_write.valid()) {
      if (metrics_write.wait_for(0s) != std::future_status::ready) return;
      const auto written = metrics_write.get();
      if (!written && !metrics_fail)
        scheduler.log(Severity::Error, "MetricsFile: " + written.error().describe());
      metrics_fail = !written;
    }
    next_metrics = loop.now() + kMetricsInterval;
    std::packaged_task write{[path, text = metrics.text(controller.gauges())] {
      return basil::replace_file(path, text, 0644);
    }};
    metrics_write = write.get_future();
    std::thread{std::move(write)}.detach();
  }

  basil::EventLoop& loop;
  Scheduler& scheduler;
  Metrics metrics;
  std::unique_ptr<basil::Transport> transport;
  basil::Client client;
  Controller controller;
  Accounting accounting;
  TimePoint next_metrics{};
  std::future<basil::Result<void>> metrics_write;
  bool metrics_fail = false;
};

Runtime::Runtime(Scheduler& scheduler, RuntimeOptions options)
    : scheduler_{scheduler}, options_{std::move(options)}, thread_{[this] { run(); }} {}

Runtime::~Runtime() {
  stop();
  thread_.join();
}

void Runtime::post(std::function<void(Controller&)> task) {
  const std::lock_guard lock{loop_mutex_};
  if (loop_) loop_->post([this, task = std::move(task)] { task(parts_->controller); });
}

void Runtime::stop() {
  post([this](Controller&) { stopping_ = true; });
}

Accounting& Runtime::accounting() { return parts_->accounting; }

void Runtime::run() noexcept {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  try {
    serve();
  } catch (const std::exception& error) {
    scheduler_.log(Severity::Error, std::string{"cannot run, so no job starts: "} + error.what());
  }
  parts_.reset();
  std::unique_ptr<basil::EventLoop> ending;
  const std::lock_guard lock{loop_mutex_};
  ending.swap(loop_);
}

void Runtime::serve() {
  parts_ = std::make_unique<Parts>(*loop_, scheduler_, configure(options_, scheduler_),
                                   options_.accounting);
  loop_->call_after(1s, [this] { tick(); });
  while (!stopping_) {
    try {
      loop_->run_until([this] { return stopping_; });
    } catch (const std::exception& error) {
      scheduler_.log(Severity::Error, std::string{"internal error: "} + error.what());
    }
  }
}

void Runtime::tick() {
  loop_->call_after(1s, [this] { tick(); });
  if (options_.each_second) options_.each_second();
  parts_->write_metrics();
}

}  // namespace select_cray
