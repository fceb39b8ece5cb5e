// A whole site on a virtual clock: the real controller core, release logic, client and mock, around
// a model of Slurm. The model follows what tests/slurm shows the real one to do.
#pragma once

#include <random>
#include <stdexcept>

#include "basil/release/release_watcher.hpp"
#include "select_cray/core/controller.hpp"
#include "select_cray/core/node_holds.hpp"
#include "tests/support/virtual_alps.hpp"

namespace simulation {

using namespace select_cray;
using namespace testing_support;

struct BrokenPromise : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Tally {
  std::uint64_t scripts = 0;
  std::uint64_t crashes = 0;
  std::uint64_t calls = 0;
  /// Requests that met a reused id within their own flight or while no list could be had. BASIL
  /// has no conditional request, so no client can rule these out.
  std::uint64_t unknowable = 0;
};

/// Throws BrokenPromise.
Tally simulate(std::uint64_t seed, bool verbose);

class World final : public Scheduler {
 public:
  World(std::uint64_t seed, bool verbose);
  Tally run();

  // Slurm (slurm_model.cpp)
  std::map<JobId, JobFacts> look_up(const std::vector<JobId>& ids) override;
  void launch(JobId id, const basil::Ticket& ticket) override;
  void put_back(JobId id, PutBack how, const std::string& reason) override;
  void explain_wait(JobId /*id*/, const std::string& /*reason*/) override {}
  void finish(JobId id) override;
  void switched(JobId id, basil::SwitchAction action,
                const std::optional<std::string>& failure) override;
  void set_restrictions(const Restrictions& restrictions) override;
  void log(Severity /*severity*/, const std::string& message) override { trace(message); }

 private:
  enum class State : std::uint8_t { Pending, Configuring, Running, Suspended, Completing, Done };

  struct Job {
    State state = State::Pending;
    std::size_t size = 1;
    bool salloc = false;
    bool requeue = false;
    bool alps_let_go = false;
    std::uint64_t attempt = 0;  ///< Unique in the world, and also the session id.
    Nodes nodes{};
    std::optional<basil::Ticket> ticket{};
  };

  /// What a process has been able to learn from lists.
  struct Knowledge {
    bool asked = false;
    std::uint64_t serial_listed = 0;  ///< The newest reservation at the time of its last good list.
  };

  struct Script {
    JobId job;
    std::uint64_t attempt = 0;
    std::unique_ptr<VirtualProcess> process{};
    std::unique_ptr<basil::Client> client{};
    std::unique_ptr<basil::ReleaseWatcher> watcher{};
    std::optional<basil::ReleaseTarget> target{};
    std::uint64_t serial = 0;  ///< Of the reservation that it runs in.
    bool running = false;
    std::vector<mock_alps::Apid> applications{};
  };

  struct Made {
    std::uint64_t attempt = 0;
    bool announced = false;  ///< ALPS made it while its sender was still listening.
  };

  struct Daemon;

  // slurm_model.cpp
  void start_controller();
  void tell_controller(std::function<void(Controller&)> news);
  void schedule();
  void allocate(JobId id, Job& job, Nodes nodes);
  void announce_start(JobId id, const Job& job, bool restored);
  void end_job(JobId id, bool requeue);
  void announce_end(JobId id, const Job& job);
  void complete_if_ready(JobId id);
  void start_script(JobId id, const Job& job);
  void run_script(Script& script);
  void stop_script(std::uint64_t attempt);
  void exit_stepd(std::uint64_t attempt, bool requeue);
  void with_script(std::uint64_t attempt, Duration delay, std::function<void(Script&)> action);

  // world.cpp
  void disturb();
  void disturb_jobs();
  void disturb_alps();
  void add_fault();
  bool is_quiet();
  std::unique_ptr<VirtualProcess> new_process();
  void arrive(const std::string& xml, const std::shared_ptr<Knowledge>& sender,
              const std::function<bool()>& listening, mock_alps::Respond respond);
  void check_touch(const mock_alps::Event& event, const Knowledge* sender);
  void check_nodes_are_free(const Nodes& nodes);
  void trace(const std::string& text) const;
  [[noreturn]] void broken(const std::string& promise) const;
  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
  bool chance(unsigned percent) { return below(100) < percent; }
  Duration up_to(Duration most) {
    return Duration{static_cast<Duration::rep>(below(static_cast<std::uint64_t>(most.count())))};
  }
  mock_alps::Rules draw_rules(std::uint64_t seed);

  static constexpr std::uint32_t kNodes = 6;
  static constexpr Duration kKillWait = 4s;

  std::mt19937_64 random_;
  bool verbose_;
  VirtualAlps alps_;
  basil::Settings settings_;
  std::shared_ptr<Daemon> daemon_;
  NodeHolds holds_;
  std::map<NodeId, std::string> drained_;
  std::map<JobId, Job> jobs_;
  std::map<JobId, Job> saved_jobs_;
  std::map<std::uint64_t, Script> scripts_;
  std::map<std::uint64_t, Made> made_;  ///< By the mock's serial.
  std::set<std::uint64_t> spoiled_;     ///< Attempts that an unknowable race has hit.
  std::set<std::uint64_t> once_ended_;
  std::uint64_t last_attempt_ = 0;
  std::uint64_t last_serial_ = 0;
  Tally tally_;
};

struct World::Daemon {
  std::unique_ptr<VirtualProcess> process;
  std::unique_ptr<basil::Client> client;
  std::unique_ptr<Controller> controller;
  TimePoint last_news{};
};

}  // namespace simulation
