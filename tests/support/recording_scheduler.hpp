#pragma once

#include <mutex>

#include "select_cray/core/scheduler.hpp"

namespace testing_support {

/// Writes down what the core asks of Slurm. Another thread must hold `mutex` to look.
struct RecordingScheduler final : select_cray::Scheduler {
  using JobId = select_cray::JobId;

  std::map<JobId, select_cray::JobFacts> look_up(const std::vector<JobId>& /*jobs*/) override {
    const std::lock_guard lock{mutex};
    return facts;
  }
  void launch(JobId job, const basil::Ticket& /*ticket*/) override { note("launch", job); }
  void put_back(JobId job, select_cray::PutBack /*how*/, const std::string& reason) override {
    note("put back", job, reason);
  }
  void explain_wait(JobId /*job*/, const std::string& /*reason*/) override {}
  void finish(JobId job) override { note("finish", job); }
  void switched(JobId job, basil::SwitchAction /*action*/,
                const std::optional<std::string>& failure) override {
    note("switched", job, failure.value_or(""));
  }
  void log(select_cray::Severity /*severity*/, const std::string& /*message*/) override {}
  void set_restrictions(const select_cray::Restrictions& given) override {
    const std::lock_guard lock{mutex};
    restrictions = given;
  }

  void note(const std::string& what, JobId job, const std::string& detail = "") {
    const std::lock_guard lock{mutex};
    calls.push_back(what + " " + select_cray::batch_id_of(job) +
                    (detail.empty() ? "" : ": " + detail));
  }

  std::mutex mutex;
  std::map<JobId, select_cray::JobFacts> facts;
  std::vector<std::string> calls;
  select_cray::Restrictions restrictions;
};

}  // namespace testing_support
