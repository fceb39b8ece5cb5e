#include <algorithm>

#include "select_cray/slurm/victims.hpp"

#include "select_cray/slurm/records.hpp"

namespace select_cray {

void Victims::note(const job_record_t& preemptor, list_t* victims) {
  for_each_job_in(victims,
                  [&](job_record_t& victim) { preemptor_of_[victim.job_id] = preemptor.job_id; });
}

bool Victims::awaited_by(const job_record_t& job) const {
  return std::ranges::any_of(preemptor_of_, [&job](const auto& entry) {
    const auto [victim_id, preemptor_id] = entry;
    if (preemptor_id != job.job_id && preemptor_id != kUnknown) return false;
    const job_record_t* const victim = find_job_record(victim_id);
    if (victim == nullptr || !IS_JOB_COMPLETING(victim) || victim->node_bitmap == nullptr ||
        bit_overlap_any(victim->node_bitmap, job.part_ptr->node_bitmap) == 0) {
      return false;
    }
    // Past ReleaseTimeout its nodes are drained, and waiting for them is pointless.
    const node_record_t* node = nullptr;
    for (int index = 0; (node = next_node_bitmap(victim->node_bitmap, &index)) != nullptr;
         ++index) {
      if (!is_login_node(*node) && !IS_NODE_DRAIN(node) && !IS_NODE_DOWN(node)) return true;
    }
    return false;
  });
}

}  // namespace select_cray
