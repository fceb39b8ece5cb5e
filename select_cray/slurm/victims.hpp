#pragma once

#include <cstdint>
#include <map>

#include "select_cray/slurm/slurm_headers.h"

namespace select_cray {

/// Which job has preempted which. Slurm waits only KillWait and MessageTimeout for a victim's
/// nodes, and then preempts others for the same job. ALPS often takes longer to clean them.
class Victims {
 public:
  /// Slurm is about to preempt these for `preemptor`.
  void note(const job_record_t& preemptor, list_t* victims);
  /// For a job that an earlier controller preempted. Any job that could use its nodes waits.
  void inherit(const job_record_t& victim) { preemptor_of_[victim.job_id] = kUnknown; }
  void forget(const job_record_t& victim) { preemptor_of_.erase(victim.job_id); }
  /// True while one of the job's victims has ended and its nodes are about to be free.
  [[nodiscard]] bool awaited_by(const job_record_t& job) const;

 private:
  static constexpr std::uint32_t kUnknown = 0;
  std::map<std::uint32_t, std::uint32_t> preemptor_of_;
};

}  // namespace select_cray
