#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "select_cray/runtime/runtime.hpp"
#include "select_cray/slurm/records.hpp"

namespace select_cray {

/// Joins one generation of slurmctld's state to a runtime. Slurm's own locks guard the members.
class SlurmBridge final : public Scheduler {
 public:
  /// Slurm has just loaded its jobs and nodes.
  explicit SlurmBridge(const prep_callbacks_t& callbacks);

  /// From now on nothing of Slurm's is touched: it may be about to free or reload it all.
  void retire();

  // Slurm's hooks, under its locks (slurm_hooks.cpp). They only take notes and post.
  bool mask(job_record_t& job, bitstr_t* nodes);
  bool begin(job_record_t& job);
  bool prolog(job_record_t& job);
  bool epilog(job_record_t& job);
  bool suspend(job_record_t& job);
  bool resume(job_record_t& job);
  void give_up_node(job_record_t& job, node_record_t& node);

  // The core's requests, on the runtime's thread (slurm_actions.cpp). They take the locks.
  std::map<JobId, JobFacts> look_up(const std::vector<JobId>& jobs) override;
  void launch(JobId id, const basil::Ticket& ticket) override;
  void put_back(JobId id, PutBack how, const std::string& reason) override;
  void explain_wait(JobId id, const std::string& reason) override;
  void finish(JobId id) override;
  void switched(JobId id, basil::SwitchAction action,
                const std::optional<std::string>& failure) override;
  void set_restrictions(const Restrictions& restrictions) override;
  void log(Severity severity, const std::string& message) override {
    log_to_slurm(severity, message);
  }

 private:
  void restore(job_record_t& job);
  void post_switch(job_record_t& job, basil::SwitchAction action);
  /// Runs `action` under the write locks, if the job is still there.
  void with_job(JobId id, const std::function<void(job_record_t&)>& action);
  void end_prolog(JobId id);
  void let_run(JobId id);
  bool record_energy(const Attempt& attempt);
  void refuse(job_record_t& job, const std::string& reason);
  void sweep();
  void tend(job_record_t& job);
  [[nodiscard]] bool needs_tending(job_record_t& job) const;

  prep_callbacks_t callbacks_;
  std::atomic<bool> retired_ = false;
  std::atomic<bool> sweep_posted_ = false;
  std::mutex mask_mutex_;  ///< Slurm may test jobs under read locks.
  NodeTable nodes_;
  NodeHolds holds_;
  std::shared_ptr<const HardwareTable> hardware_;
  Allotment allotment_ = Allotment::Shares;
  std::set<JobId> restored_;   ///< CONFIGURING or COMPLETING when this controller took over.
  std::set<JobId> in_prolog_;  ///< Slurm awaits our callback for these, and for the next.
  std::set<JobId> in_epilog_;
  std::set<JobId> put_back_;
  std::set<JobId> maybe_launched_;  ///< By an earlier controller, after its last saved state.
  std::set<JobId> launch_deferred_;
  std::set<JobId> lost_front_end_;
  std::set<JobId> undone_;  ///< Resumed because their suspension failed.
  bool undoing_switch_ = false;
  std::unique_ptr<Runtime> runtime_;
};

}  // namespace select_cray
