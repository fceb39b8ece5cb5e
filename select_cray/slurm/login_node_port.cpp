#include "select_cray/slurm/login_node_port.hpp"

#include "select_cray/slurm/login_seat.hpp"

namespace select_cray {
namespace {

/// For Slurm to drop a message to a node that has no address, and not to report the node, the node
/// must be one whose address may change.
constexpr std::uint32_t kNoSlurmd = NODE_STATE_DYNAMIC_FUTURE | NODE_STATE_EXTERNAL;
/// How far ahead a compute node's last answer to a ping is dated.
constexpr time_t kAnsweredAhead = time_t{24} * 3600;

void for_each_compute_node(const std::function<void(node_record_t&)>& visit) {
  node_record_t* node = nullptr;
  for (int index = 0; (node = next_node(&index)) != nullptr; ++index) {
    if (!is_login_node(*node)) visit(*node);
  }
}

// An operator's RESUME makes Slurm wait for the node to register.
bool awaits_slurmd(const node_record_t& node, time_t now) {
  return !IS_NODE_FUTURE((&node)) &&
         ((node.node_state & kNoSlurmd) != kNoSlurmd ||
          (!IS_NODE_DOWN((&node)) && (IS_NODE_NO_RESPOND((&node)) || IS_NODE_UNKNOWN((&node)) ||
                                      node.last_response < now + kAnsweredAhead / 2)));
}

void answer_for(node_record_t& node) {
  node.node_state |= kNoSlurmd;
  slurm_conf_remove_node(node.name);
  // An answer would bring it back, with ReturnToService=2.
  if (!IS_NODE_DOWN((&node))) node_did_resp(node.name);
  node.last_response = node.cpu_load_time = node.free_mem_time = time(nullptr) + kAnsweredAhead;
  if (node.boot_time == 0) node.boot_time = slurmctld_config.boot_time;
  node.protocol_version = SLURM_PROTOCOL_VERSION;
}

// Nodes=ALL takes them in, and users would see them in sinfo.
void take_login_nodes_out_of(part_record_t& partition) {
  if (partition.node_bitmap == nullptr) return;
  const auto count = bit_set_count(partition.node_bitmap);
  for (const node_record_t* const login : login_nodes())
    bit_clear(partition.node_bitmap, login->index);
  if (bit_set_count(partition.node_bitmap) == count) return;
  xfree(partition.orig_nodes);
  partition.orig_nodes = bitmap2node_name(partition.node_bitmap);
  build_part_bitmap(&partition);
}

bool takes_jobs(const node_record_t* login) {
  return (IS_NODE_IDLE(login) || IS_NODE_ALLOCATED(login)) && !IS_NODE_DRAIN(login) &&
         !IS_NODE_FAIL(login) && !IS_NODE_NO_RESPOND(login) && !IS_NODE_INVALID_REG(login);
}

// The least busy one. An salloc gets the one that it was run on, so that they fail together.
node_record_t* choose_login_node(const job_record_t& job) {
  node_record_t* best = nullptr;
  const auto load = [](const node_record_t* node) { return node->run_job_cnt + node->sus_job_cnt; };
  for (node_record_t* const login : login_nodes()) {
    if (!takes_jobs(login)) continue;
    if (job.batch_flag == 0 && xstrcmp(job.alloc_node, login->node_hostname) == 0) return login;
    if (best == nullptr || load(login) < load(best)) best = login;
  }
  return best;
}

bool is_on_nodes(const job_record_t& job) {
  return (IS_JOB_RUNNING((&job)) || IS_JOB_SUSPENDED((&job))) && job.total_nodes > 0;
}

// Slurm ends such a job itself, unless it has --no-kill, or the node is down or gone as slurmctld
// starts.
bool has_lost_its_login_node(const job_record_t& job) {
  if (!is_on_nodes(job)) return false;
  const node_record_t* const login = login_node_of(job);
  return login == nullptr || IS_NODE_DOWN(login);
}

// Slurm 24.11 asks 50 nodes in turn to register, and logs errors if none of them has an address.
// It also asks each node whose boot time is unknown, so one login node's is kept so.
node_record_t* login_node_to_ask() {
  const auto& logins = login_nodes();
  const auto first = std::ranges::find_if(logins, takes_jobs);
  const bool needed = NODE_STATE_EXTERNAL == 0 && first != logins.end() && (*first)->boot_time != 0;
  return needed ? *first : nullptr;
}

// Slurm notes that it has heard of a script only if its host is the first of the job's nodes by
// name. It takes any other script for lost, and requeues the job.
void (*slurms_registration_handler)(slurm_msg_t*) = nullptr;

void note_registered_scripts(slurm_msg_t* request) {
  if (validate_slurm_user(request->auth_uid)) {
    const auto* const report = static_cast<slurm_node_registration_status_msg_t*>(request->data);
    std::optional<SlurmLock> lock;
    if ((request->flags & CTLD_QUEUE_PROCESSING) == 0) lock.emplace(SlurmPort::Access::Write);
    for (const auto& step : std::span{report->step_id, report->job_count}) {
      auto* const job = find_job_record(step.job_id);
      if (job != nullptr && is_on_nodes(*job) && xstrcmp(job->batch_host, report->node_name) == 0)
        job->time_last_active = time(nullptr);
    }
  }
  slurms_registration_handler(request);
}

// What each node's slurmd would have reported.
void complete_compute_nodes(job_record_t& job) {
  node_record_t* node = nullptr;
  for (int index = 0; IS_JOB_COMPLETING((&job)) && job.node_bitmap_cg != nullptr &&
                      (node = next_node_bitmap(job.node_bitmap_cg, &index)) != nullptr;
       ++index) {
    if (!is_login_node(*node)) job_epilog_complete(JOB_KEY(&job), node->name, 0);
  }
}

class LoginNodePort final : public SlurmctldPort {
 public:
  void begin_on_nodes(job_record_t& job) override {
    if (!seats_taken_again_ || !IS_JOB_RUNNING((&job))) return;
    if (const node_record_t* const login = choose_login_node(job)) take_seat(job, *login);
  }

  void end_on_nodes(job_record_t& job) override { count_seat_for_completion(job); }

  void finish_loading() override {
    if (std::exchange(seats_taken_again_, true)) return;
    for_each_job([](job_record_t& job) {
      node_record_t* const login = saved_login_node_of(job);
      if (login == nullptr || job.nodes == nullptr) return;
      replace_text(job.batch_host, login->name);
      if (is_on_nodes(job)) take_seat_again(job, *login);
    });
  }

  void note_resize(job_record_t& job, const node_record_t& lost) override {
    hide_seat_after_resize(job, lost);
  }

  ScriptReport script_report(JobId id) override {
    const node_record_t* const login = login_node_of(record_of(id));
    if (login == nullptr || login->slurmd_start_time == 0) return ScriptReport::NotYet;
    return SlurmctldPort::script_report(id);
  }

 private:
  void prepare_nodes() override {
    find_login_nodes();
    for (node_record_t* const login : login_nodes()) {
      login->node_state &= ~kNoSlurmd;
      login->boot_time = 0;  // Slurm then asks it at once which scripts it has.
    }
    for_each_compute_node(answer_for);
    let_jobs_use_external_nodes();
    list_for_each(
        part_list,
        [](void* partition, void*) {
          take_login_nodes_out_of(*static_cast<part_record_t*>(partition));
          return 0;
        },
        nullptr);
    auto& handler = find_rpc(MESSAGE_NODE_REGISTRATION_STATUS)->func;
    if (handler != note_registered_scripts)
      slurms_registration_handler = std::exchange(handler, note_registered_scripts);
  }

  // By now Slurm 24.11 has forgotten the batch host again.
  void note_prolog(job_record_t& job) override {
    if (const node_record_t* const login = login_node_of(job)) take_seat(job, *login);
  }

  [[nodiscard]] std::string why_no_script_can_run() const override {
    return std::ranges::any_of(login_nodes(), takes_jobs) ? "" : "no login node is up";
  }

  void launching(job_record_t& job, const std::function<void()>& launch) override {
    // It lists an address for each compute node, which slurmd has no use for.
    xfree(job.alias_list);
    if (has_lost_its_login_node(job)) return fail_for_its_login_node(job);
    const SeatAsFirstNode alias{job};
    launch();
  }

  // A site's Epilog may clean the job's nodes, so they stay COMPLETING until it has run.
  void free_nodes(job_record_t& job) override {
    if (slurm_conf.epilog_cnt == 0 || login_node_is_done(job)) complete_compute_nodes(job);
  }

  [[nodiscard]] bool login_node_is_done(const job_record_t& job) const override {
    return job.node_bitmap_cg == nullptr ||
           std::ranges::none_of(login_nodes(), [&job](const node_record_t* login) {
             return bit_test(job.node_bitmap_cg, login->index) != 0;
           });
  }

  [[nodiscard]] bool awaits_compute_nodes(const job_record_t& job) const {
    return IS_JOB_COMPLETING((&job)) && !job.epilog_running && job.node_cnt > 0 &&
           login_node_is_done(job);
  }

  bool needs_repair(job_record_t& job) const override {
    return awaits_compute_nodes(job) || has_lost_its_login_node(job);
  }

  void repair(job_record_t& job) override {
    if (awaits_compute_nodes(job)) {
      complete_compute_nodes(job);
      queue_job_scheduler();
    } else if (has_lost_its_login_node(job)) {
      fail_for_its_login_node(job);
    }
  }

  static void fail_for_its_login_node(job_record_t& job) {
    info("cray: job %u: it has lost its login node", job.job_id);
    replace_text(job.failed_node, text_of(job.batch_host));
    end_for_node_failure(job, job.batch_flag != 0 && job.details->requeue != 0);
    schedule_job_save();
  }

  [[nodiscard]] bool nodes_need_repair() const override {
    bool needed = login_node_to_ask() != nullptr;
    for_each_compute_node([&needed, now = time(nullptr)](const node_record_t& node) {
      needed = needed || awaits_slurmd(node, now);
    });
    return needed;
  }

  void repair_nodes() override {
    if (node_record_t* const login = login_node_to_ask()) login->boot_time = 0;
    for_each_compute_node([now = time(nullptr)](node_record_t& node) {
      if (awaits_slurmd(node, now)) answer_for(node);
    });
    queue_job_scheduler();
  }

  bool seats_taken_again_ = false;
};

}  // namespace

std::unique_ptr<SlurmctldPort> make_login_node_port() { return std::make_unique<LoginNodePort>(); }

}  // namespace select_cray
