#include "select_cray/slurm/repairs.hpp"

namespace select_cray {

void refuse_steps() noexcept {
  find_rpc(REQUEST_JOB_STEP_CREATE)->func = [](slurm_msg_t* request) {
    info("cray: refused a job step to uid %u, since only aprun starts tasks", request->auth_uid);
    slurm_send_rc_msg(request, ESLURM_NO_STEPS);
  };
}

FrontEndAsFirstNode::FrontEndAsFirstNode(const job_record_t& job) {
  int index = 0;
  const node_record_t* const first =
      job.node_bitmap != nullptr ? next_node_bitmap(job.node_bitmap, &index) : nullptr;
  if (first == nullptr || job.batch_host == nullptr ||
      xhash_get_str(node_hash_table, job.batch_host) != nullptr) {
    return;
  }
  name_ = job.batch_host;
  alias_ = *first;
  alias_.name = name_.data();
  xhash_add(node_hash_table, &alias_);
}

FrontEndAsFirstNode::~FrontEndAsFirstNode() {
  if (!name_.empty()) xhash_pop_str(node_hash_table, name_.c_str());
}

void turn_off_routing() {
  char*& parameters = slurm_conf.topology_param;
  for (const char* word : {"RoutePart", "RouteTree"}) {
    while (char* const found = xstrcasestr(parameters, word)) {
      const auto size = std::strlen(word);
      const char* const rest = found + size + (found[size] == ',' ? 1 : 0);
      std::memmove(found, rest, std::strlen(rest) + 1);
    }
  }
}

void trust_configured_gres() {
  const auto trust = [](void* entry, void*) {
    auto* state = static_cast<gres_node_state_t*>(static_cast<gres_state_t*>(entry)->gres_data);
    if (state == nullptr) return 0;
    state->gres_cnt_found = state->gres_cnt_config;
    state->node_feature = true;
    return 0;
  };
  node_record_t* node = nullptr;
  for (int index = 0; (node = next_node(&index)) != nullptr; ++index) {
    if (node->gres_list != nullptr) list_for_each(node->gres_list, trust, nullptr);
  }
}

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

void allow_time_to_start(job_record_t& job, time_t launched_at) {
  constexpr time_t kWithoutProlog = 120;
  constexpr time_t kSlowestProlog = 3600;
  const time_t prolog = slurm_conf.prolog_cnt > 0
                            ? std::min<time_t>(slurm_conf.prolog_epilog_timeout, kSlowestProlog)
                            : 0;
  job.time_last_active =
      std::max(time(nullptr), job.batch_flag != 0 ? launched_at + kWithoutProlog + prolog : 0);
}

bool kill_would_be_repeated(const job_record_t& job) {
  // Slurm waits for KillWait and two MessageTimeouts. Most jobs have completed before this.
  const time_t soon = slurm_conf.kill_wait + slurm_conf.msg_timeout;
  return IS_JOB_COMPLETING((&job)) && job.node_cnt == 0 &&
         job.time_last_active + soon < time(nullptr);
}

void put_off_repeated_kill(job_record_t& job) {
  if (kill_would_be_repeated(job)) job.time_last_active = time(nullptr);
}

bool batch_step_needs_repair(job_record_t& job) {
  if (job.batch_flag == 0 || (!IS_JOB_RUNNING((&job)) && !IS_JOB_SUSPENDED((&job)))) return false;
  const step_record_t* const step = batch_step_of(job);
  return step != nullptr &&
         (step->step_node_bitmap == nullptr || bit_ffs(step->step_node_bitmap) >= 0);
}

void take_batch_step_off_nodes(job_record_t& job) {
  if (!batch_step_needs_repair(job)) return;
  step_record_t* const step = batch_step_of(job);
  FREE_NULL_BITMAP(step->step_node_bitmap);
  step->step_node_bitmap = bit_alloc(node_record_count);
}

void keep_batch_step(job_record_t& job) {
  const step_record_t* const step = batch_step_of(job);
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
  bool counted_as_running = false;
  each_node(nodes, [&](node_record_t& node) { counted_as_running |= node.run_job_cnt > 0; });
  if (!counted_as_running) return;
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
  const FrontEndAsFirstNode alias{job};
  if (batch_step_of(job) == nullptr) build_batch_step(&job);
}

}  // namespace select_cray
