// A job's start: RESERVE, the search for a reservation whose id we lack, CONFIRM and the launch.
#include <fmt/format.h>

#include "basil/protocol/node_list.hpp"
#include "basil/transport/backoff.hpp"
#include "select_cray/controller/core/transition.hpp"

namespace select_cray {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kMostRefusalsOfFreeNodes = 3;
constexpr unsigned kMostRefusals = 8;
constexpr basil::Backoff kReserveBackoff{500ms, 30s};
/// How long a RESERVE whose reply was lost may take to show in an inventory. A reservation that
/// appears later still is released as a leftover.
constexpr Duration kSettleTime = 3s;
constexpr basil::Backoff kLaunchBackoff{50ms, 1s};

Tries backed_off(Tries tries, JobId job, TimePoint now) {
  tries.pause = kReserveBackoff.after(tries.pause);
  // The job id spreads out the jobs that failed together.
  tries.next_at = now + tries.pause + tries.pause * (job.value() * 37 % 100) / 400;
  return tries;
}

}  // namespace

// RESERVE.

Next Transition::on(const New& /*state*/, const Started& event) {
  if (!event.refusal.empty()) {
    auto next = put_back(std::nullopt, event.refusal);
    next.may_exist = event.inherited;
    return next;
  }
  if (job_.nodes.empty()) return launch(std::nullopt);
  if (event.inherited) return search({.may_exist = true, .inherited = true}, std::nullopt);
  // An earlier attempt may have left that reservation. The next inventory tells.
  if (situation_.undecided) return Searching{.tries = {}, .look_from = now_, .decide_from = now_};
  return move_on({}, std::nullopt);
}

// The job holds no reservation that we know of. It reserves, or finishes if it has ended.
Next Transition::move_on(Tries tries, const std::optional<Ending>& ending) {
  if (situation_.has_leftovers || situation_.awaits_outcome) return Searching{tries, ending};
  if (ending) return finish(*ending);
  tries.next_at = std::max(tries.next_at, now_);
  return Queued{tries};
}

Next Transition::on(const Queued& state, const ReserveTurn& /*event*/) {
  if (situation_.has_leftovers) return Searching{state.tries};
  if (situation_.obstacle) return give_way(state.tries, *situation_.obstacle);
  const auto plan =
      plan_nodes(job_.shape, job_.allocated, situation_.hardware, allotment_in(settings_));
  act(Reserve{job_.id, {job_.user, batch_id_of(job_.id), reserve_params(plan)}, now_});
  return Reserving{state.tries};
}

Next Transition::on(const Reserving& state, const ReserveAnswered& event) {
  if (!event.reply) return on_reserve_error(state, event.reply.error());
  const Holding holding{.key = {event.reply->id, batch_id_of(job_.id), job_.user},
                        .since = now_,
                        .is_replacement = state.tries.replacing};
  log(Severity::Debug, fmt::format("reservation {} holds nodes {}", holding.key.id.value(),
                                   basil::format_node_list(job_.nodes)));
  if (state.ending) return release(holding, *state.ending);
  if (!event.id_was_being_released) return confirm_or_launch(holding, false);
  // An earlier RELEASE may still hit this id, and ALPS may give out the same one next time.
  leftover_ = holding;
  return Searching{backed_off(state.tries, job_.id, now_)};
}

Next Transition::on_reserve_error(Reserving state, const basil::Error& error) {
  auto& tries = state.tries;
  if (error.kind == basil::Error::Kind::Invalid && !state.ending)
    return give_up(tries, error.describe(), true);
  log(tries.pause == Duration{} ? Severity::Info : Severity::Debug,
      "RESERVE failed: " + error.describe());
  if (!state.ending) act(Explain{job_.id, error.describe()});
  tries = backed_off(tries, job_.id, now_);

  if (error.outcome_unknown()) {
    tries.may_exist = true;
    return Searching{tries, state.ending, now_, now_ + kSettleTime};
  }
  if (error.refused_for_good() && (!state.ending || tries.may_exist))
    return Searching{tries, state.ending, now_, now_, error};
  return move_on(tries, state.ending);
}

// Looking for a reservation whose RESERVE we did not see answered.

Next Transition::search(const Tries& tries, const std::optional<Ending>& ending) const {
  const auto from = std::max(now_, situation_.controller_started_at + kSettleTime);
  return Searching{tries, ending, from, from};
}

Next Transition::on(Searching state, const Found& event) {
  // The last controller may have been releasing it as a leftover. Once that call has arrived,
  // CONFIRM fails, so no script starts in the reservation.
  const auto safe_from = situation_.controller_started_at + kLateArrival;
  if (!state.ending && (state.tries.inherited || state.tries.replacing) && now_ < safe_from) {
    state.look_from = state.decide_from = safe_from;
    return state;
  }
  const auto holding = adopt(event.key);
  if (state.ending) return release(holding, *state.ending);
  return confirm_or_launch(holding, state.tries.inherited);
}

Next Transition::on(Searching state, const Surveyed& event) {
  if (event.requested_at < state.look_from) return state;
  state.look_from = state.decide_from;
  if (event.requested_at < state.decide_from) return state;
  if (state.ending || !state.refusal || situation_.has_leftovers)
    return move_on(state.tries, state.ending);

  // ALPS has one message for nodes that are busy and for a shape that cannot fit. The inventory
  // tells them apart.
  if (situation_.obstacle) return give_way(state.tries, *situation_.obstacle);
  auto& tries = state.tries;
  if (!event.nodes_are_reserved) ++tries.refusals_of_free_nodes;
  const bool hopeless = tries.refusals_of_free_nodes >= kMostRefusalsOfFreeNodes;
  if (!hopeless && ++tries.refusals < kMostRefusals) return move_on(tries, std::nullopt);
  return give_up(tries, "ALPS refused the reservation: " + state.refusal->describe(), hopeless);
}

// The core wakes a job when the last of its leftovers is gone, and when its outcome is recorded.
Next Transition::on(const Searching& state, const Woken& /*event*/) {
  return state.decide_from == kNever ? move_on(state.tries, state.ending) : state;
}

Next Transition::give_way(const Tries& tries, const std::string& obstacle) {
  return give_up(tries, "ALPS cannot reserve " + obstacle, false);
}

// Once a job is launched, only its step daemon knows that the script has not run, and requeues.
Next Transition::give_up(const Tries& tries, const std::string& reason, bool hold) {
  if (!tries.replacing) return put_back(std::nullopt, reason, hold);
  log(Severity::Error, reason);
  return keep_ticket({});
}

PutBack Transition::put_back(std::optional<Holding> holding, const std::string& reason, bool hold) {
  log(Severity::Error, reason);
  act(Requeue{job_.id, hold, reason});
  return PutBack{std::move(holding)};
}

// CONFIRM and the launch. A batch script's CONFIRM is its step daemon's to send.

Next Transition::confirm_or_launch(const Holding& holding, bool maybe_confirmed) {
  if (!job_.session) return launch(holding);
  act(Confirm{job_.id, holding.key, *job_.session, maybe_confirmed});
  return Confirming{holding};
}

Next Transition::on(Confirming state, const ConfirmAnswered& event) {
  if (event.reply && state.holding)
    state.holding->shown_at = std::min(state.holding->shown_at, now_);
  if (state.ending) return release_if_held(state.holding, *state.ending);
  if (!state.holding) return move_on({}, std::nullopt);
  if (event.reply) return launch(state.holding);
  return put_back(state.holding,
                  fmt::format("CONFIRM of reservation {} failed: {}", state.holding->key.id.value(),
                              event.reply.error().describe()));
}

Next Transition::launch(const std::optional<Holding>& holding) {
  act(Launch{job_.id, holding ? std::optional{holding->key} : std::nullopt});
  return check_launch_later({holding});
}

Next Transition::on(const New& state, const LaunchInherited& /*event*/) {
  return check_launch_later({state.holding});
}

Next Transition::on(const Launching& state, const Woken& /*event*/) {
  act(CheckLaunch{job_.id});
  return check_launch_later(state);
}

// At a multiple of the pause, so that one acquisition of Slurm's locks serves many jobs.
Next Transition::check_launch_later(Launching state) const {
  state.pause = kLaunchBackoff.after(state.pause);
  state.check_at = now_ - now_.time_since_epoch() % state.pause + state.pause;
  return state;
}

Next Transition::on(const New& state, const Launched& /*event*/) { return Running{state.holding}; }

Next Transition::on(const Launching& state, const Launched& /*event*/) {
  return Running{state.holding};
}

}  // namespace select_cray
