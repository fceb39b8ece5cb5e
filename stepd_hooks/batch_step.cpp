#include "stepd_hooks/batch_step.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include "basil/client/connection.hpp"
#include "basil/client/procedures.hpp"
#include "basil/config/cray_conf.hpp"
#include "stepd_hooks/login_node.hpp"

namespace stepd_hooks {
namespace {

using namespace std::chrono_literals;
using basil::Duration;
using basil::Error;
using basil::failure;
using basil::Result;
using basil::TimePoint;

/// Kept back from the hook's limit, for killing and reaping a hung apbasil.
constexpr Duration kWindDown = 600ms;
/// How long a stepd that does not wait may take over its one RELEASE.
constexpr Duration kSendLimit = 5s;

TimePoint now() { return std::chrono::steady_clock::now(); }

// While the controller is away, ALPS itself says which reservation is this job's.
Result<basil::ReservationId> look_up(basil::Connection& alps, const StepContext& context) {
  const auto list =
      alps.wait<basil::Inventory>([&](auto done) { list_reservations(alps.client, done); });
  if (!list) return tl::unexpected{list.error()};
  std::vector<basil::ReservationId> ours;
  for (const auto& reservation : list->reservations) {
    if (reservation.batch_id == std::to_string(context.job_id) && reservation.user == context.user)
      ours.push_back(reservation.id);
  }
  if (ours.size() == 1) return ours.front();
  return failure(
      Error::Kind::Invalid,
      fmt::format("slurmctld does not answer, and ALPS lists {} reservations for this job",
                  ours.size()));
}

basil::ClientOptions options_for(const basil::Settings& settings,
                                 std::optional<basil::Dialect> dialect) {
  auto options = basil::client_options(settings);
  if (dialect) options.dialect = dialect;
  return options;
}

}  // namespace

Result<std::optional<basil::ReservationId>> BatchStep::confirm() {
  const auto deadline = now() + context_.hook_limit - kWindDown;
  auto conf = basil::read_optional_cray_conf(context_.cray_conf);
  if (!conf.errors.empty()) return failure(Error::Kind::Invalid, conf.errors.front());
  settings_ = std::move(conf.settings);

  const auto record = context_.ask_controller(context_.hook_limit / 3);
  if (record && !record->running) return failure(Error::Kind::Invalid, "the job has ended");
  if (record && !record->ticket) {
    return failure(Error::Kind::Invalid,
                   "the job has no reservation; slurm.conf needs SelectType=select/cray and "
                   "prep/cray in PrEpPlugins");
  }
  const auto ticket = record ? record->ticket : std::nullopt;
  if (ticket && !ticket->reservation) return std::nullopt;
  if (record) note_time_left(*record);
  if (ticket && !ticket->unprofiled.empty()) {
    notice_ = fmt::format(
        "no profile is recorded for {}: ALPS cannot supply lustre or network, and energy and task "
        "need ProfileHDF5Dir, energy also CapmcURL, in cray.conf",
        ticket->unprofiled);
  }

  basil::Connection alps{settings_, options_for(settings_, ticket ? ticket->dialect : std::nullopt),
                         context_.log};
  alps.client.set_deadline(deadline);
  const auto id = ticket && ticket->reservation ? *ticket->reservation : look_up(alps, context_);
  if (!id) return tl::unexpected{id.error()};

  const auto batch_id = std::to_string(context_.job_id);
  const auto confirmed = alps.wait<void>([&](auto done) {
    confirm_patiently(alps.client, {*id, batch_id, context_.session, deadline}, done);
  });
  if (!confirmed) {
    return failure(confirmed.error().kind, fmt::format("CONFIRM of reservation {} failed: {}",
                                                       id->value(), confirmed.error().describe()));
  }
  dialect_ = alps.client.dialect();
  target_ = {.id = *id, .batch_id = batch_id, .pagg = context_.session, .shown_at = now()};
  return *id;
}

void BatchStep::note_time_left(const JobRecord& record) {
  time_limit_ = record.running && record.time_left ? now() + *record.time_left : basil::kNever;
}

// To Slurm the job runs until the hook returns, and a finished job must not end as TIMEOUT.
TimePoint BatchStep::within_time_limit(TimePoint wanted) const {
  return time_limit_ == basil::kNever ? wanted : std::min(wanted, time_limit_ - 2s);
}

void BatchStep::release() {
  if (!target_ || settings_.signals_with_apkill()) return;
  const auto started = now();
  const auto hook_end = started + context_.hook_limit - kWindDown;
  ::mkdir(context_.shared_directory.c_str(), 0700);
  const bool wants_to_wait =
      settings_.improved_release && settings_.stepd_release_timeout.count() > 0;
  const auto slot =
      take_waiter_slot(context_.shared_directory, wants_to_wait ? settings_.max_stepd_waiters : 0);

  // Where lists fail, each waiter probes more rarely than the last, so that the sum is bounded.
  const auto rank = slot ? slot->index + 1 : 1;
  const basil::ReleasePolicy policy{
      .list_patience = 700ms, .probe_interval = 250ms * rank * rank, .thrifty = true};
  basil::Connection alps{settings_, options_for(settings_, dialect_), context_.log};
  bool answered = false;
  basil::ReleaseWatcher watcher{
      alps.client,
      policy,
      {.on_answer =
           [&](basil::ReservationId id, const auto&) {
             answered = true;
             if (!slot) watcher.forget(id);  // Zero claims would earn a second RELEASE.
           }},
      shared_lists(alps.loop, context_.shared_directory, lists_from(alps.client))};
  const auto gone = [&] { return watcher.tracker().waiting() == 0; };
  const auto run = [&](TimePoint until, const std::function<bool()>& done) {
    bool expired = false;
    basil::Alarm alarm{alps.loop};
    alarm.set(std::min(until, hook_end), [&] { expired = true; });
    alps.loop.run_until([&] { return expired || done(); });
  };

  watcher.watch(*target_);
  // Even at the time limit, RELEASE gets a moment.
  run(std::max(within_time_limit(started + kSendLimit), started + 1s),
      [&] { return answered || gone(); });
  if (!slot) return;
  run(within_time_limit(now() + 100ms), gone);
  if (gone()) return;

  // The limit may have changed since the job started.
  if (const auto record = context_.ask_controller(std::min<Duration>(1s, hook_end - now())))
    note_time_left(*record);
  run(within_time_limit(started + settings_.stepd_release_timeout), gone);
  if (gone()) return;
  context_.log(fmt::format("reservation {} is not gone after {:.1f} s; leaving it to slurmctld",
                           target_->id.value(), basil::to_seconds(now() - started)));
}

}  // namespace stepd_hooks
