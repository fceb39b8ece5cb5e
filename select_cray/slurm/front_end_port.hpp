#pragma once

#include <atomic>

#include "select_cray/runtime/runtime.hpp"
#include "select_cray/slurm/slurm_books.hpp"
#include "select_cray/slurm/victims.hpp"

namespace select_cray {

/// SlurmPort for Slurm's front-end mode, over one generation of slurmctld's job and node records.
class FrontEndPort final : public SlurmPort {
 public:
  /// Slurm has just loaded its jobs and nodes. `has_prep` says whether prep/cray is loaded too.
  explicit FrontEndPort(bool has_prep);

  /// From now on nothing of Slurm's is touched, as it has loaded its records anew.
  void retire();

  // Slurm's hooks, under its locks (hooks.cpp).
  bool mask(job_record_t& job, bitstr_t* nodes);
  bool mask_for_planning(job_record_t& job, bitstr_t* nodes);
  bool begin(job_record_t& job);
  void check_reservation(const job_record_t& job);
  bool epilog(job_record_t& job);
  void give_up_node(const job_record_t& job, NodeId node);
  Gate& gate() { return runtime_->gate(); }
  Victims& victims() { return victims_; }

  // SlurmPort (front_end_port.cpp).
  [[nodiscard]] TimePoint now() const override { return std::chrono::steady_clock::now(); }
  [[nodiscard]] bool in_control() const override;
  void log(Severity severity, const std::string& message) override;
  void with_locks(Access access, const std::function<void()>& work) override;
  std::string name_of_user(std::uint32_t uid) override;
  bool is_foreign_session(std::uint32_t uid, basil::PaggId session,
                          const std::string& host) override;
  std::optional<JobRecord> find(JobId id) override;
  JobRequest request_of(JobId id) override;
  std::vector<JobId> jobs_on_nodes() override;
  ScriptReport script_report(JobId id) override;
  bool launch_has_left(JobId id) override;
  void set_ticket(JobId id, const std::optional<basil::Ticket>& ticket) override;
  void set_reason(JobId id, const std::string& reason, bool tell_user) override;
  void reopen_prolog(JobId id) override;
  void hand_over(JobId id, basil::Ticket ticket) override;
  void end_prolog(JobId id, PrologEnd how) override;
  void resume_launch(JobId id) override;
  void fail_node(JobId id, NodeId node) override;
  void requeue(JobId id, bool hold, const std::string& reason) override;
  void end_epilog(JobId id, bool never_launched) override;
  void suspend(JobId id) override;
  void resume(JobId id) override;
  void restrict_nodes(const Restrictions& restrictions) override;
  void wake_scheduler() override { queue_job_scheduler(); }

 private:
  void leave_prolog(job_record_t& job, bool job_has_ended);
  void hasten_unrun_jobs();
  void begin_accounting(const job_record_t& job);
  void restore_accounting(Accounting& accounting);

  std::atomic<bool> retired_ = false;
  std::atomic<bool> sweep_posted_ = false;
  std::mutex mask_mutex_;  ///< Slurm may test jobs under read locks.
  NodeTable nodes_;
  Victims victims_;
  SlurmBooks books_{*this};
  std::set<JobId> in_site_prolog_;  ///< Jobs that we will launch once PrologSlurmctld has ended.
  std::set<JobId> unrun_;  ///< Requeued before their launch. Only the runtime's thread uses it.
  std::shared_ptr<const HardwareTable> hardware_;
  Allotment allotment_ = Allotment::Shares;
  std::unique_ptr<Runtime> runtime_;
};

}  // namespace select_cray
