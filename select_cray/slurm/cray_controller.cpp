// The entry points of cray_controller.so. No exception gets past them.
#include "select_cray/slurm/job_request.hpp"
#include "select_cray/slurm/slurm_bridge.hpp"

#include "select_cray/slurm/controller_api.h"

namespace select_cray {
namespace {

prep_callbacks_t callbacks{};

// Never destroyed: its thread may be waiting for a lock that the caller holds. A process makes a
// new one only when it takes over again, or when a reconfigure fails.
std::atomic<SlurmBridge*> bridge = nullptr;

// False if there is no bridge or the hook throws, which for every hook is the cautious answer.
template <class Hook>
bool guarded(Hook hook) noexcept {
  try {
    SlurmBridge* const current = bridge;
    return current != nullptr && hook(*current);
  } catch (const std::exception& failure) {
    error("cray: internal error: %s", failure.what());
    return false;
  }
}

void retire() {
  guarded([](SlurmBridge& current) {
    current.retire();
    return true;
  });
}

void start() noexcept {
  retire();
  try {
    bridge = new SlurmBridge{callbacks};
  } catch (const std::exception& failure) {
    error("cray: no job will start: %s", failure.what());
  }
}

template <bool (SlurmBridge::*Hook)(job_record_t&)>
bool job_hook(job_record_t* job) {
  return guarded([job](SlurmBridge& current) { return (current.*Hook)(*job); });
}

constexpr cray_controller_api kApi{
    .start = start,
    // Slurm also saves its state now and then while it runs.
    .stop =
        [] {
          if (slurmctld_config.shutdown_time != 0) retire();
        },
    .mask =
        [](job_record_t* job, bitstr_t* nodes) {
          return guarded([=](SlurmBridge& current) { return current.mask(*job, nodes); });
        },
    .demand_whole_nodes = [](job_record_t* job) { demand_whole_nodes(*job); },
    .nodes_lacking =
        [](job_record_t* job, bitstr_t* chosen, bitstr_t* candidates) {
          int lacking = INT32_MAX;
          guarded([&](SlurmBridge&) {
            lacking = nodes_lacking(*job, chosen, candidates);
            return true;
          });
          return lacking;
        },
    .begin = job_hook<&SlurmBridge::begin>,
    .set_callbacks = [](const prep_callbacks_t* given) { callbacks = *given; },
    .defers_later_prologs = runs_before_other_prologs,
    .prolog = job_hook<&SlurmBridge::prolog>,
    .epilog = job_hook<&SlurmBridge::epilog>,
    .suspend = job_hook<&SlurmBridge::suspend>,
    .resume = job_hook<&SlurmBridge::resume>,
    .give_up_node =
        [](job_record_t* job, node_record_t* node) {
          guarded([=](SlurmBridge& current) {
            current.give_up_node(*job, *node);
            return true;
          });
        },
};

}  // namespace
}  // namespace select_cray

[[gnu::visibility("default")]] const cray_controller_api* cray_controller() {
  return &select_cray::kApi;
}
