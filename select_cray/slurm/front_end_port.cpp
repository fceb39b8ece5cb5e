#include "select_cray/slurm/front_end_port.hpp"

namespace select_cray {
namespace {

/// Slurm looks for a job's front end among the job's nodes as it launches the script. It then logs
/// six errors, and uses the first node. While this lives, the front end's name finds that node.
class FrontEndAsFirstNode {
 public:
  explicit FrontEndAsFirstNode(const job_record_t& job);
  ~FrontEndAsFirstNode();
  FrontEndAsFirstNode(const FrontEndAsFirstNode&) = delete;
  FrontEndAsFirstNode& operator=(const FrontEndAsFirstNode&) = delete;

 private:
  std::string name_;
  node_record_t alias_{};
};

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

// Slurm holds each node's GRES against what its front end reports, which is none, and sets the node
// DOWN at every registration. This makes it believe slurm.conf.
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

// Until a front end has registered or been saved, Slurm addresses it in protocol version 0, which
// no slurmd can read.
void assume_front_end_versions() {
  for (int index = 0; index < front_end_node_cnt; ++index) {
    auto& version = front_end_nodes[index].protocol_version;
    if (version == 0) version = SLURM_PROTOCOL_VERSION;
  }
}

// After a restart Slurm ends a COMPLETING job again, and counts all its nodes as completing. Those
// that it had saved as done it would never count back.
void complete_all_nodes_again(job_record_t& job) {
  if (job.nodes == nullptr) return;
  xfree(job.nodes_completing);
  job.nodes_completing = xstrdup(job.nodes);
}

// A batch step has no node bitmap, and slurmctld crashes on that when the job loses a node: by a
// shrink, or by a failure under --no-kill. The step runs on no compute node, so it gets an empty
// one.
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

// After a restart Slurm drops a batch step, because it names a front end and not a node. With
// slurmdbd it then ignores the script's end, and the job runs on until its time limit.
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

// When a job ends on a front end that is down, Slurm leaves its nodes allocated. All jobs of that
// front end end together, so the first of them has every node recounted, and the rest find it done.
void recount_if_left_allocated(const job_record_t& ended) {
  const auto each_node_of = [](const job_record_t& job, auto visit) {
    node_record_t* node = nullptr;
    for (int index = 0; job.node_bitmap != nullptr &&
                        (node = next_node_bitmap(job.node_bitmap, &index)) != nullptr;
         ++index) {
      visit(*node);
    }
  };
  bool in_use = false;
  each_node_of(ended,
               [&](node_record_t& node) { in_use |= node.run_job_cnt + node.sus_job_cnt > 0; });
  if (!in_use) return;

  struct Counts {
    std::uint16_t running = 0;
    std::uint16_t suspended = 0;
    std::uint16_t unshared = 0;
  };
  std::vector<Counts> counts(static_cast<std::size_t>(node_record_count));
  for_each_job([&](job_record_t& job) {
    if (IS_JOB_SUSPENDED((&job)))
      each_node_of(job, [&](node_record_t& node) { ++counts[node.index].suspended; });
    if (!IS_JOB_RUNNING((&job))) return;
    each_node_of(job, [&](node_record_t& node) {
      ++counts[node.index].running;
      if (job.details->share_res == 0) ++counts[node.index].unshared;
    });
  });
  node_record_t* node = nullptr;
  for (int index = 0; (node = next_node(&index)) != nullptr; ++index) {
    const auto [running, suspended, unshared] = counts[node->index];
    if (node->run_job_cnt <= running && node->sus_job_cnt <= suspended) continue;
    node->run_job_cnt = running;
    node->sus_job_cnt = suspended;
    node->no_share_job_cnt = unshared;
    if (unshared == 0) bit_set(share_node_bitmap, index);
    make_node_idle(node, nullptr);
  }
}

class FrontEndPort final : public SlurmctldPort {
 public:
  ScriptReport script_report(JobId id) override {
    const auto* const front_end = record_of(id).front_end_ptr;
    if (front_end != nullptr && front_end->slurmd_start_time == 0) return ScriptReport::NotYet;
    return SlurmctldPort::script_report(id);
  }

  void fail_node(JobId id, NodeId node) override {
    take_batch_step_off_nodes(record_of(id));
    SlurmctldPort::fail_node(id, node);
  }

 private:
  void prepare_nodes() override {
    assume_front_end_versions();
    trust_configured_gres();
  }

  void prepare_job(job_record_t& job) override {
    if (IS_JOB_COMPLETING((&job))) complete_all_nodes_again(job);
    keep_batch_step(job);
  }

  void launching(job_record_t& job, const std::function<void()>& launch) override {
    const FrontEndAsFirstNode alias{job};
    launch();
    take_batch_step_off_nodes(job);
  }

  void free_nodes(job_record_t& job) override { recount_if_left_allocated(job); }

  [[nodiscard]] bool login_node_is_done(const job_record_t& job) const override {
    return job.node_cnt == 0;
  }

  // A restart makes such batch steps.
  bool needs_repair(job_record_t& job) const override { return batch_step_needs_repair(job); }
  void repair(job_record_t& job) override { take_batch_step_off_nodes(job); }
};

}  // namespace

std::unique_ptr<SlurmctldPort> make_front_end_port() { return std::make_unique<FrontEndPort>(); }

}  // namespace select_cray
