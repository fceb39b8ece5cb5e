#include "select_cray/slurm/repairs.hpp"

namespace select_cray {

void assume_front_end_versions() {
  for (int index = 0; index < front_end_node_cnt; ++index) {
    auto& version = front_end_nodes[index].protocol_version;
    if (version == 0) version = SLURM_PROTOCOL_VERSION;
  }
}

void complete_all_nodes_again(job_record_t& job) {
  if (job.nodes == nullptr) return;
  xfree(job.nodes_completing);
  job.nodes_completing = xstrdup(job.nodes);
}

void keep_batch_step(job_record_t& job) {
  slurm_step_id_t id{};
  id.job_id = job.job_id;
  id.step_id = SLURM_BATCH_SCRIPT;
  id.step_het_comp = NO_VAL;
  const step_record_t* const step = find_step_record(&job, &id);
  if (step == nullptr || step->step_layout == nullptr) return;
  hostlist_t* const nodes = hostlist_create(job.nodes);
  char* const first = hostlist_shift(nodes);
  xfree(step->step_layout->node_list);
  step->step_layout->node_list = xstrdup(first != nullptr ? first : "");
  std::free(first);
  hostlist_destroy(nodes);
}

void recount_jobs_on(bitstr_t* nodes) {
  if (nodes == nullptr) return;
  const auto each_node = [nodes](bitstr_t* among, auto visit) {
    node_record_t* node = nullptr;
    for (int index = 0; (node = next_node_bitmap(among, &index)) != nullptr; ++index) {
      if (bit_test(nodes, index) != 0) visit(*node);
    }
  };
  each_node(nodes, [](node_record_t& node) {
    node.run_job_cnt = node.sus_job_cnt = node.no_share_job_cnt = 0;
  });
  for_each_job([&](job_record_t& job) {
    if (job.node_bitmap == nullptr) return;
    if (IS_JOB_SUSPENDED((&job)))
      each_node(job.node_bitmap, [](node_record_t& node) { ++node.sus_job_cnt; });
    if (!IS_JOB_RUNNING((&job))) return;
    each_node(job.node_bitmap, [&job](node_record_t& node) {
      ++node.run_job_cnt;
      if (job.details->share_res == 0) ++node.no_share_job_cnt;
    });
  });
  each_node(nodes, [](node_record_t& node) {
    if (node.no_share_job_cnt == 0) bit_set(share_node_bitmap, node.index);
    make_node_idle(&node, nullptr);
  });
}

void mark_as_launched(job_record_t& job) {
  job_config_fini(&job);
  build_batch_step(&job);
}

}  // namespace select_cray
