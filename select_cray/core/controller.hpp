// The life of jobs' reservations. No Slurm and no I/O: news comes in through the public functions,
// and all else goes through the client, its clock and the Scheduler, which tests simulate.
//
// A job has one attempt at a time here, because Slurm starts no new one before finish().
#pragma once

#include "basil/client/client.hpp"
#include "basil/config/settings.hpp"
#include "select_cray/core/disposer.hpp"
#include "select_cray/core/inventory_poller.hpp"
#include "select_cray/core/machine_view.hpp"
#include "select_cray/core/running_jobs.hpp"

namespace select_cray {

struct ControllerOptions {
  basil::Settings settings;
  Nodes nodes;  ///< Those of slurm.conf.
  Duration kill_wait = std::chrono::seconds{30};
  /// If set, no job starts, for this reason. Ended jobs are still released.
  std::string misconfigured{};
  /// Hears how long each ended job waited for ALPS.
  std::function<void(Duration)> on_finished{};
};

struct Gauges {
  bool scheduling = false;
  std::size_t starting_jobs = 0;
  std::size_t completing_jobs = 0;
  std::size_t held_nodes = 0;
  std::size_t withheld_nodes = 0;
  std::size_t drained_nodes = 0;
  std::size_t orphans = 0;
};

class Controller {
 public:
  Controller(basil::Client& client, Scheduler& scheduler, Apkill apkill, ControllerOptions options);

  void job_starting(JobStart start);
  void job_ended(JobEnd end);
  RunningJobs& running_jobs() { return running_; }

  [[nodiscard]] const basil::Settings& settings() const { return options_.settings; }
  [[nodiscard]] Gauges gauges() const;

 private:
  struct Job {
    JobStart start;
    std::optional<JobEnd> end{};
    TimePoint ended_at{};
    std::optional<ReservationId> reservation{};
    TimePoint reserved_at{};
    bool decided = false;  ///< Launched or put back.
    bool launched = false;
    bool calling = false;    ///< RESERVE or CONFIRM is under way.
    bool may_exist = false;  ///< ALPS may have a reservation whose id we never heard.
    /// Do nothing until an inventory from this time or later has been seen.
    std::optional<TimePoint> awaits_inventory{};
    std::optional<basil::Error> refusal{};  ///< To be judged by that inventory.
    unsigned refusals = 0;
    unsigned refusals_of_free_nodes = 0;
    Duration pause{};
    TimePoint retry_at{};
    bool overdue = false;
  };

  // job_start.cpp
  void advance_start(Job& job);
  bool give_up_after_refusal(Job& job, const basil::Error& refusal);
  void reserve_due_jobs();
  void reserve(Job& job);
  [[nodiscard]] bool was_taken_since(ReservationId id, TimePoint when) const;
  void on_reserved(Job& job, ReservationId id);
  void on_reserve_error(Job& job, const basil::Error& error);
  void take_reservation(Job& job, ReservationId id);
  void confirm_or_launch(Job& job, ReservationId id, bool adopted);
  void launch(Job& job);
  void put_back(Job& job, PutBack how, const std::string& reason);
  void back_off(Job& job);

  // controller.cpp
  void advance(Job& job);
  void advance_end(Job& job, const JobEnd& end);
  void dispose(basil::ReleaseTarget target, bool terminate, TimePoint since);
  void on_gone(ReservationId id, const std::string& batch_id);
  [[nodiscard]] bool is_contested(ReservationId id, JobId job) const;
  void await_inventory(Job& job, TimePoint not_before);
  void tick();
  void publish(bool even_if_unchanged = false);
  void log(Severity severity, JobId job, const std::string& message);

  // reconciliation.cpp
  void on_inventory(const basil::Result<basil::Inventory>& inventory, TimePoint requested_at);
  std::map<ReservationId, Unexplained> explain(const basil::Inventory& inventory);
  std::optional<Unexplained::Kind> claim(const basil::Reservation& reservation,
                                         const std::map<JobId, JobFacts>& facts, Nodes& nodes);
  void notice_reused_ids(const basil::Inventory& inventory, TimePoint requested_at);
  void release_unexplained();

  /// How long a RESERVE whose reply was lost may take to show up in an inventory. One that lands
  /// later still is found as a stray.
  static constexpr Duration kSettleTime = std::chrono::seconds{3};

  basil::Client& client_;
  basil::Clock& clock_;
  Scheduler& scheduler_;
  ControllerOptions options_;
  SignalBatcher signals_;
  Disposer disposer_;
  RunningJobs running_;
  MachineView view_;
  InventoryPoller poller_;

  std::map<JobId, Job> jobs_;
  std::map<ReservationId, JobId> owners_;
  std::set<std::pair<TimePoint, JobId>> to_reserve_;
  std::size_t reserving_ = 0;
  basil::Alarm reserve_alarm_{clock_};
  basil::Alarm tick_alarm_{clock_};
  TimePoint started_at_ = clock_.now();
  TimePoint next_drain_ = kNever;

  std::shared_ptr<const HardwareTable> hardware_ = std::make_shared<HardwareTable>();
  bool synced_ = false;
  std::string alps_trouble_ = "waiting for the first ALPS inventory";
  /// The inventory on its way may still list these. With the batch id, since ids are reused.
  std::set<std::pair<ReservationId, std::string>> gone_since_request_;
  Restrictions published_;
};

}  // namespace select_cray
