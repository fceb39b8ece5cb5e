// From Slurm's choice of nodes to the launch.
#include <fmt/core.h>

#include <algorithm>

#include "basil/client/procedures.hpp"
#include "basil/protocol/node_list.hpp"
#include "select_cray/core/controller.hpp"

namespace select_cray {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kMaxRefusalsOfFreeNodes = 3;
constexpr unsigned kMaxRefusals = 8;
constexpr Duration kConfirmPatience = 20s;

}  // namespace

void Controller::job_starting(JobStart start) {
  const JobId id = start.id;
  auto& job = jobs_.insert_or_assign(id, Job{std::move(start)}).first->second;
  if (job.start.nodes.empty()) return launch(job);
  if (job.start.restored) {
    job.may_exist = true;
    await_inventory(job, std::max(clock_.now(), started_at_ + kSettleTime));
  }
  advance(job);
}

void Controller::advance_start(Job& job) {
  to_reserve_.erase({job.retry_at, job.start.id});
  // An attempt reserves only after its predecessors are gone.
  if (job.reservation || job.awaits_inventory || view_.has_stray(job.start.id)) return;
  if (const auto obstacle = view_.obstacle(job.start.nodes)) {
    return put_back(job, PutBack::Requeue, "ALPS cannot reserve " + *obstacle);
  }
  if (const auto refusal = std::exchange(job.refusal, {});
      refusal && give_up_after_refusal(job, *refusal))
    return;
  job.retry_at = std::max(job.retry_at, clock_.now());
  to_reserve_.emplace(job.retry_at, job.start.id);
  reserve_due_jobs();
}

// ALPS uses one message for nodes that are busy and for a shape that cannot fit. The inventory
// tells them apart.
bool Controller::give_up_after_refusal(Job& job, const basil::Error& refusal) {
  if (!view_.any_reserved(job.start.nodes)) ++job.refusals_of_free_nodes;
  const bool hopeless = job.refusals_of_free_nodes >= kMaxRefusalsOfFreeNodes;
  if (!hopeless && ++job.refusals < kMaxRefusals) return false;
  put_back(job, hopeless ? PutBack::Hold : PutBack::Requeue,
           "ALPS refused the reservation: " + refusal.describe());
  return true;
}

// Jobs wait here and not in the client's queue, where they would delay releases and could not be
// withdrawn.
void Controller::reserve_due_jobs() {
  if (!published_.closed.empty()) return;
  const auto most = std::max<std::size_t>(1, client_.max_concurrent_calls() - 1);
  while (!to_reserve_.empty() && reserving_ < most) {
    const auto [due, id] = *to_reserve_.begin();
    if (due > clock_.now()) return reserve_alarm_.set(due, [this] { reserve_due_jobs(); });
    to_reserve_.erase(to_reserve_.begin());
    reserve(jobs_.at(id));
  }
}

void Controller::reserve(Job& job) {
  job.calling = true;
  ++reserving_;
  client_.reserve(
      {job.start.user, batch_id_of(job.start.id),
       reserve_params(
           plan_nodes(job.start.shape, job.start.allocated, *hardware_, allotment_in(settings())))},
      [this, &job, asked_at = clock_.now()](const basil::Result<basil::Reserved>& reply) {
        --reserving_;
        if (!reply) {
          on_reserve_error(job, reply.error());
        } else if (was_taken_since(reply->id, asked_at)) {
          on_reserve_error(
              job, {basil::Error::Kind::BadReply, "another job was given the same id meanwhile"});
        } else {
          on_reserved(job, reply->id);
        }
        reserve_due_jobs();
      });
}

// Replies can cross, so then only an inventory can tell which job has the id now.
bool Controller::was_taken_since(ReservationId id, TimePoint when) const {
  const auto owner = owners_.find(id);
  return owner != owners_.end() && jobs_.at(owner->second).reserved_at >= when;
}

void Controller::on_reserved(Job& job, ReservationId id) {
  // A RELEASE meant for the id's last holder may yet land on this reservation.
  const bool in_the_line_of_fire = disposer_.is_releasing(id);
  take_reservation(job, id);
  job.calling = false;
  job.may_exist = false;
  log(Severity::Debug, job.start.id,
      fmt::format("reservation {} holds nodes {}", id.value(),
                  basil::format_node_list(job.start.nodes)));
  if (job.end) return advance(job);
  if (in_the_line_of_fire)
    return dispose({.id = id, .batch_id = batch_id_of(job.start.id)}, false, clock_.now());
  confirm_or_launch(job, id, false);
}

void Controller::on_reserve_error(Job& job, const basil::Error& error) {
  job.calling = false;
  if (error.kind == basil::Error::Kind::Invalid && !job.end) {
    return put_back(job, PutBack::Hold, error.describe());
  }
  log(job.pause == Duration{} ? Severity::Info : Severity::Debug, job.start.id,
      "RESERVE failed: " + error.describe());
  back_off(job);
  if (error.outcome_unknown()) {
    job.may_exist = true;
    poller_.request(clock_.now());  // An early look, which can find it but cannot rule it out.
    await_inventory(job, clock_.now() + kSettleTime);
  } else if (error.refused_for_good() && (!job.end || job.may_exist)) {
    job.refusal = error;
    await_inventory(job, clock_.now());
  }
  if (!job.end) scheduler_.explain_wait(job.start.id, error.describe());
  advance(job);
}

// ALPS has given this id to the job, so whatever had the id before is gone.
void Controller::take_reservation(Job& job, ReservationId id) {
  disposer_.mark_gone(id);
  if (const auto owner = owners_.find(id); owner != owners_.end())
    on_gone(id, batch_id_of(owner->second));
  if (const auto seen = view_.unexplained().find(id); seen != view_.unexplained().end()) {
    on_gone(id, std::string{seen->second.batch_id});
  }
  job.reservation = id;
  job.reserved_at = clock_.now();
  owners_[id] = job.start.id;
}

void Controller::confirm_or_launch(Job& job, ReservationId id, bool adopted) {
  if (!job.start.session) return launch(job);
  job.calling = true;
  basil::confirm_patiently(client_,
                           {id, batch_id_of(job.start.id), *job.start.session,
                            clock_.now() + kConfirmPatience, adopted && job.start.restored},
                           [this, &job, id](const basil::Result<void>& confirmed) {
                             job.calling = false;
                             if (job.end || job.reservation != id) return advance(job);
                             if (confirmed) return launch(job);
                             put_back(job, PutBack::Requeue,
                                      fmt::format("CONFIRM of reservation {} failed: {}",
                                                  id.value(), confirmed.error().describe()));
                           });
}

void Controller::launch(Job& job) {
  job.decided = job.launched = true;
  scheduler_.launch(job.start.id, {job.reservation, client_.dialect()});
}

void Controller::put_back(Job& job, PutBack how, const std::string& reason) {
  job.decided = true;
  log(Severity::Error, job.start.id, reason);
  scheduler_.put_back(job.start.id, how, reason);
}

// The job id spreads out the jobs that failed together.
void Controller::back_off(Job& job) {
  job.pause = std::clamp<Duration>(2 * job.pause, 500ms, 30s);
  job.retry_at = clock_.now() + job.pause + job.pause * (job.start.id.value() * 37 % 100) / 400;
}

}  // namespace select_cray
