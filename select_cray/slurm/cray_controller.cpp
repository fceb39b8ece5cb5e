// The entry points of cray_controller.so. No exception gets past them.
#include "select_cray/slurm/front_end_port.hpp"
#include "select_cray/slurm/job_request.hpp"

#include "select_cray/slurm/controller_api.h"

namespace select_cray {
namespace {

bool prep_is_loaded = false;

// Never destroyed, because its thread may be waiting for a lock that the caller holds. A process
// makes a new one only when it takes over again as a backup.
std::atomic<FrontEndPort*> port = nullptr;

// Gives `cautious` if there is no port or the hook throws.
template <class Result, class Hook>
Result guarded(Result cautious, Hook hook) noexcept {
  try {
    FrontEndPort* const current = port;
    return current != nullptr ? hook(*current) : cautious;
  } catch (const std::exception& failure) {
    error("cray: internal error: %s", failure.what());
    return cautious;
  }
}

void start() noexcept {
  try {
    if (FrontEndPort* const old = port.exchange(nullptr)) old->retire();
    port = new FrontEndPort{prep_is_loaded};
  } catch (const std::exception& failure) {
    error("cray: no job will start: %s", failure.what());
  }
}

// Slurm's commands take the last of these for a rate limit. They pause, and then ask again.
int code_for(Gate::Verdict verdict, int refusal) {
  if (verdict == Gate::Verdict::Allow) return SLURM_SUCCESS;
  return verdict == Gate::Verdict::Refuse ? refusal : SLURMCTLD_COMMUNICATIONS_BACKOFF;
}

int suspend(job_record_t* job) {
  const auto verdict = guarded(Gate::Verdict::Refuse, [job](FrontEndPort& current) {
    return current.gate().suspend(JobId{job->job_id});
  });
  return code_for(verdict, ESLURM_TRANSITION_STATE_NO_UPDATE);
}

int resume(job_record_t* job, bool by_command) {
  // Slurm would find this out only after we had switched the reservation in.
  const node_record_t* node = nullptr;
  for (int index = 0; (node = next_node_bitmap(job->node_bitmap, &index)) != nullptr; ++index) {
    if (IS_NODE_DOWN(node)) return ESLURM_NODE_NOT_AVAIL;
  }
  const auto verdict = guarded(Gate::Verdict::Refuse, [=](FrontEndPort& current) {
    return current.gate().resume(JobId{job->job_id}, by_command);
  });
  return code_for(verdict, ESLURM_NODES_BUSY);
}

constexpr cray_controller_api kApi{
    .start = start,
    .mask =
        [](job_record_t* job, bitstr_t* nodes) {
          return guarded(false, [=](FrontEndPort& current) { return current.mask(*job, nodes); });
        },
    .demand_whole_nodes = [](job_record_t* job) { demand_whole_nodes(*job); },
    .nodes_lacking =
        [](job_record_t* job, bitstr_t* chosen, bitstr_t* candidates) {
          return guarded(INT32_MAX,
                         [=](FrontEndPort&) { return nodes_lacking(*job, chosen, candidates); });
        },
    .begin =
        [](job_record_t* job) {
          return guarded(false, [=](FrontEndPort& current) { return current.begin(*job); });
        },
    .note_prep_loaded = [] { prep_is_loaded = true; },
    .defers_later_prologs = runs_before_other_prologs,
    .prolog =
        [](job_record_t* job) {
          return guarded(false, [=](FrontEndPort& current) {
            return current.gate().prolog(JobId{job->job_id});
          });
        },
    .epilog =
        [](job_record_t* job) {
          return guarded(false, [=](FrontEndPort& current) { return current.epilog(*job); });
        },
    .suspend = suspend,
    .resume = resume,
    .give_up_node =
        [](job_record_t* job, node_record_t* node) {
          guarded(false, [=](FrontEndPort& current) {
            const auto id = node_id_in(node->name);
            if (id) current.gate().give_up_node(JobId{job->job_id}, *id);
            return id.has_value();
          });
        },
};

}  // namespace
}  // namespace select_cray

[[gnu::visibility("default")]] const cray_controller_api* cray_controller() {
  return &select_cray::kApi;
}
