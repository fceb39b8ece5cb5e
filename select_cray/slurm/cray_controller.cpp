// The entry points of cray_controller.so. No exception gets past them.
#include "select_cray/slurm/configless.hpp"
#include "select_cray/slurm/front_end_port.hpp"
#include "select_cray/slurm/job_request.hpp"
#include "select_cray/slurm/repairs.hpp"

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

template <class Hook>
void notify(Hook hook) noexcept {
  guarded(false, [&](FrontEndPort& current) {
    hook(current);
    return true;
  });
}

void start() noexcept {
  refuse_steps();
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
  // The gang scheduler does not ask again, and logs any other answer as an error. We resume the
  // job.
  if (verdict == Gate::Verdict::AskAgain && !by_command) return ESLURM_ALREADY_DONE;
  return code_for(verdict, ESLURM_NODES_BUSY);
}

constexpr cray_controller_api kApi{
    .start = start,
    // Slurm has just forgotten its list of files, and needs it again after a reconfigure.
    .finish_start = [] { notify([](FrontEndPort&) { hand_out_cray_conf(); }); },
    .mask =
        [](job_record_t* job, bitstr_t* nodes) {
          return guarded(false, [=](FrontEndPort& current) { return current.mask(*job, nodes); });
        },
    .mask_for_planning =
        [](job_record_t* job, bitstr_t* nodes) {
          return guarded(
              false, [=](FrontEndPort& current) { return current.mask_for_planning(*job, nodes); });
        },
    .awaits_victims =
        [](job_record_t* job) {
          return guarded(true,
                         [=](FrontEndPort& current) { return current.victims().awaited_by(*job); });
        },
    .note_victims =
        [](job_record_t* job, list_t* victims) {
          notify([=](FrontEndPort& current) { current.victims().note(*job, victims); });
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
    .check_reservation =
        [](job_record_t* job) {
          notify([=](FrontEndPort& current) { current.check_reservation(*job); });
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
          notify([=](FrontEndPort& current) {
            if (const auto id = node_id_in(node->name)) current.give_up_node(*job, *id);
          });
        },
};

}  // namespace
}  // namespace select_cray

[[gnu::visibility("default")]] const cray_controller_api* cray_controller() {
  return &select_cray::kApi;
}
