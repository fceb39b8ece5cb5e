// Gaps in Slurm 24.11's front-end mode that would strand a node or end a job. Each has a test in
// tests/slurm. The caller holds the write locks.
#pragma once

#include "select_cray/slurm/records.hpp"

namespace select_cray {

/// In front-end mode Slurm refuses job steps to users, but not to root and SlurmUser. Their steps
/// would run on the login node, and an interactive one crashes slurmctld. No plugin is asked first,
/// so this replaces slurmctld's handler of the request.
void refuse_steps() noexcept;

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

/// With TopologyParam=RoutePart or RouteTree, slurmctld looks for front ends in its partitions or
/// switches when it sends them a message, and stops.
void turn_off_routing();

/// Until a front end has registered or been saved, Slurm addresses it in protocol version 0, which
/// no slurmd can read.
void assume_front_end_versions();

/// Slurm holds each node's GRES against what its front end reports, which is none, and sets the
/// node DOWN at every registration. This makes it believe slurm.conf.
void trust_configured_gres();

/// After a restart Slurm ends a COMPLETING job again, and counts all its nodes as completing. Those
/// that it had saved as done it would never count back.
void complete_all_nodes_again(job_record_t& job);

/// A front end's registration records any batch job as completed that it lacks and that was last
/// heard of 5 s ago. But slurmd lacks a job during the site's Prolog, and one that is reconfiguring
/// registers before it reads the launch. So this sets the job's time_last_active ahead.
void allow_time_to_start(job_record_t& job, time_t launched_at);

/// Slurm repeats the kill of a job that stays COMPLETING, also if the login node has finished and
/// only ALPS has not. It logs an error for each answer.
bool kill_would_be_repeated(const job_record_t& job);
void put_off_repeated_kill(job_record_t& job);

/// After a restart Slurm drops a batch step, because it names a front end and not a node. With
/// slurmdbd it then ignores the script's end, and the job runs on until its time limit.
void keep_batch_step(job_record_t& job);

/// A batch step has no node bitmap, and slurmctld crashes on that when the job loses a node: by a
/// shrink, or by a failure under --no-kill. The step runs on no compute node, so it gets an empty
/// one.
bool batch_step_needs_repair(job_record_t& job);
void take_batch_step_off_nodes(job_record_t& job);

/// When a job ends on a front end that is down, Slurm leaves its nodes allocated.
void recount_jobs_on(bitstr_t* nodes);

/// Ends CONFIGURING without sending a launch.
void mark_as_launched(job_record_t& job);

}  // namespace select_cray
