#include "select_cray/core/running_jobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "basil/client/procedures.hpp"

namespace select_cray {

void RunningJobs::switch_job(JobId job, ReservationId reservation, basil::SwitchAction action) {
  if (switches_.insert_or_assign(job, Switch{reservation, action}).second) run_switch(job);
}

// A running job's reservation may have been lost, and its id given to another.
void RunningJobs::run_switch(JobId job) {
  const auto started = switches_.at(job);
  const auto done = [this, job, action = started.wanted](const basil::Result<void>& result) {
    end_switch(job, action, result);
  };
  basil::list_reservations(
      client_, [this, job, started, done](const basil::Result<basil::Inventory>& list) {
        if (!list) return done(tl::unexpected{list.error()});
        const auto listed =
            std::ranges::find(list->reservations, started.reservation, &basil::Reservation::id);
        if (listed == list->reservations.end() || listed->batch_id != batch_id_of(job)) {
          return done(basil::failure(basil::Error::Kind::Refused, "it no longer exists"));
        }
        basil::switch_and_wait(client_, started.reservation, started.wanted, done);
      });
}

void RunningJobs::end_switch(JobId job, basil::SwitchAction action,
                             const basil::Result<void>& result) {
  const auto latest = switches_.at(job);
  if (!latest.forgotten && latest.wanted != action) return run_switch(job);
  switches_.erase(job);
  if (latest.forgotten) return on_idle(job);

  std::optional<std::string> failure;
  if (!result) {
    failure = fmt::format("ALPS did not {} reservation {}: {}",
                          action == basil::SwitchAction::Out ? "suspend" : "resume",
                          latest.reservation.value(), result.error().describe());
    scheduler_.log(Severity::Error, fmt::format("job {}: {}", job.value(), *failure));
  }
  scheduler_.switched(job, action, failure);
}

void RunningJobs::warn(JobId job, ReservationId reservation, int signal) {
  to_warn_[job] = {reservation, signal};
  fetch_applications();
}

void RunningJobs::fetch_applications() {
  if (listing_ || to_warn_.empty()) return;
  listing_ = true;
  basil::list_reservations(client_, [this, asked_for = to_warn_](
                                        const basil::Result<basil::Inventory>& list) {
    client_.clock().call_after(std::chrono::milliseconds{list ? 0 : 1000}, [this] {
      listing_ = false;
      fetch_applications();
    });
    if (!list) return;
    std::map<int, std::vector<basil::ApplicationId>> by_signal;
    for (const auto& reservation : list->reservations) {
      const auto job = job_of(reservation.batch_id);
      if (!job || !asked_for.contains(*job) || !to_warn_.contains(*job) ||
          to_warn_[*job].first != reservation.id)
        continue;
      const int signal = to_warn_[*job].second;
      add_applications(reservation, by_signal[signal]);
      scheduler_.log(Severity::Info,
                     fmt::format("job {}: sending signal {} to the applications of reservation {}",
                                 job->value(), signal, reservation.id.value()));
    }
    for (const auto& [job, reservation] : asked_for) to_warn_.erase(job);
    for (const auto& [signal, applications] : by_signal) signals_.send(signal, applications);
  });
}

void RunningJobs::forget(JobId job) {
  to_warn_.erase(job);
  if (const auto found = switches_.find(job); found != switches_.end())
    found->second.forgotten = true;
}

}  // namespace select_cray
