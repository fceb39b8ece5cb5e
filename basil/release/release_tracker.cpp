#include "basil/release/release_tracker.hpp"

#include <algorithm>
#include <unordered_map>

#include "basil/protocol/reservation_key.hpp"
#include "basil/transport/backoff.hpp"

namespace basil {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kFewWaiters = 2;
/// Between any two probes, however many wait.
constexpr Duration kProbeSpacing = 50ms;
/// The slowest polling at which a lone waiter still notices within a second.
constexpr Duration kLoneInterval = 700ms;
/// Each answer from an ALPS that ignores the partial request is a full inventory.
constexpr Duration kIgnoredPause = 10min;

constexpr Backoff kRefusalBackoff{1s, 60s};

}  // namespace

Duration list_interval(std::size_t listed, std::size_t waiting, bool thrifty) {
  const auto count = static_cast<std::int64_t>(listed);
  const auto interval = std::max<Duration>(
      {250ms, 200us * count, thrifty ? std::min<Duration>(1ms * count, 1s) : 0s});
  return waiting <= kFewWaiters ? std::min(interval, kLoneInterval) : interval;
}

void ReleaseTracker::watch(ReleaseTarget target, TimePoint now) {
  const auto id = target.id;
  forget(id);
  // Lists may have failed long ago, while nobody has waited since. Give them a new chance.
  if (waits_.empty() && !list_in_flight_ && now >= next_list_) blind_from_ = kNever;
  auto& wait = waits_.emplace(id, Wait{std::move(target), ++last_serial_, now}).first->second;
  enqueue(wait,
          wait.target.batch_id.empty() ? &ReleaseTracker::unreleased_ : &ReleaseTracker::unchecked_,
          std::max(now, wait.target.release_at));
  last_watch_ = now;
}

void ReleaseTracker::forget(ReservationId id) {
  const auto found = waits_.find(id);
  if (found == waits_.end()) return;
  if (const auto queue = found->second.queue) (this->*queue).erase({found->second.due, id});
  waits_.erase(found);
}

void ReleaseTracker::enqueue(Wait& wait, Queue queue, TimePoint due) {
  if (wait.queue != nullptr) (this->*wait.queue).erase({wait.due, wait.target.id});
  wait.queue = queue;
  wait.due = due;
  (this->*queue).emplace(due, wait.target.id);
}

bool ReleaseTracker::probes_are_cheaper() const {
  return waits_.size() <= kFewWaiters && std::ranges::all_of(waits_, [](const auto& entry) {
           return entry.second.target.batch_id.empty();
         });
}

ReleaseTracker::Step ReleaseTracker::next(TimePoint now) {
  Step step;
  if (waits_.empty()) return step;

  const bool probing = probes_are_cheaper();
  const bool list_useful =
      !unchecked_.empty() || !released_.empty() || !waits_.begin()->second.target.batch_id.empty();
  if (!probing && list_useful && !list_in_flight_) {
    if (now >= next_list_) {
      step.list = list_in_flight_ = true;
      blind_from_ = std::min(blind_from_, now + policy_.list_patience);
    } else {
      step.wake_at = next_list_;
    }
  }

  const bool blind = !lists_work(now);
  if (!blind) step.wake_at = std::min(step.wake_at, blind_from_);
  send_due(&ReleaseTracker::unreleased_, releases_fail_, now, step);
  if (blind) send_due(&ReleaseTracker::unchecked_, releases_fail_, now, step);
  if (blind || probing) send_due(&ReleaseTracker::released_, true, now, step);
  return step;
}

void ReleaseTracker::send_due(Queue queue, bool paced, TimePoint now, Step& step) {
  auto& waiting = this->*queue;
  while (!waiting.empty() && in_flight_.size() < policy_.max_in_flight) {
    const auto [due, id] = *waiting.begin();
    auto& wait = waits_.at(id);
    if (const auto start = paced ? std::max(due, next_probe_) : due; start > now) {
      step.wake_at = std::min(step.wake_at, start);
      return;
    }
    if (paced) next_probe_ = now + kProbeSpacing;
    waiting.erase(waiting.begin());
    wait.queue = nullptr;
    in_flight_.insert(id);
    step.releases.push_back({id, wait.target.pagg, wait.serial});
  }
}

bool ReleaseTracker::on_release(const ReleaseCall& call, const Result<Released>& reply,
                                TimePoint now) {
  if (const auto sent = in_flight_.find(call.id); sent != in_flight_.end()) in_flight_.erase(sent);
  const bool gone = !reply && reply.error().says_no_entry_for(call.id);
  releases_fail_ = !reply && !gone;

  const auto found = waits_.find(call.id);
  if (found == waits_.end() || found->second.serial != call.serial) return false;
  auto& wait = found->second;
  if (gone) {
    forget(call.id);
  } else if (reply) {
    on_accepted(wait, *reply, now);
  } else {
    // The request may have worked all the same, so look again before repeating it.
    wait.progress.last_error = reply.error();
    // Both lists and RELEASE fail, so ALPS is down. When it returns, check the id in a list first.
    if (!lists_refused_ && !lists_work(now) && !wait.target.batch_id.empty())
      blind_from_ = now + policy_.list_patience;
    const auto retries =
        wait.target.batch_id.empty() ? &ReleaseTracker::unreleased_ : &ReleaseTracker::unchecked_;
    enqueue(wait, wait.progress.accepted ? &ReleaseTracker::released_ : retries,
            now + policy_.probe_interval);
  }
  return gone;
}

void ReleaseTracker::on_accepted(Wait& wait, const Released& reply, TimePoint now) {
  wait.progress = {.accepted = true, .claims = reply.claims, .last_error = {}};
  wait.target.shown_at = std::min(wait.target.shown_at, now);
  enqueue(wait, &ReleaseTracker::released_, now + policy_.probe_interval);

  // Zero claims is no proof, since ALPS may still be cleaning up, but it earns an early look.
  const bool just_drained = reply.claims == 0U && !std::exchange(wait.saw_zero_claims, true);
  if (!just_drained || waits_.size() > kFewWaiters) return;
  if (wait.target.batch_id.empty() || wait.target.pagg || !lists_work(now)) {
    enqueue(wait, &ReleaseTracker::unreleased_, now);
  } else {
    next_list_ = now;
  }
}

std::vector<ReservationId> ReleaseTracker::on_list(const Result<Inventory>& list,
                                                   TimePoint requested_at, TimePoint now) {
  list_in_flight_ = false;
  lists_refused_ = list ? !list->has_reservations : list.error().refused_for_good();
  if (lists_refused_) {
    refusal_pause_ = kRefusalBackoff.after(refusal_pause_);
    next_list_ = now + refusal_pause_;
    blind_from_ = now;
    return {};
  }
  if (!list) {
    next_list_ = now + list_interval(0, waits_.size());
    return {};
  }

  auto gone = observe(*list, requested_at, now);
  refusal_pause_ = {};
  if (!list->nodes.empty()) {
    lists_refused_ = true;
    next_list_ = now + kIgnoredPause;
    blind_from_ = now;
  } else {
    const auto floor = now - last_watch_ > 1min ? kLoneInterval : Duration{};
    next_list_ = requested_at + std::max(floor, list_interval(list->reservations.size(),
                                                              waits_.size(), policy_.thrifty));
    blind_from_ = kNever;
  }
  return gone;
}

std::vector<ReservationId> ReleaseTracker::observe(const Inventory& inventory,
                                                   TimePoint requested_at, TimePoint now) {
  if (!inventory.has_reservations || waits_.empty()) return {};
  std::unordered_map<ReservationId::Value, const Reservation*> listed;
  for (const auto& reservation : inventory.reservations)
    listed[reservation.id.value()] = &reservation;

  std::vector<ReservationId> gone;
  for (auto& [id, wait] : waits_) {
    const auto found = listed.find(id.value());
    if (!survives(wait, found == listed.end() ? nullptr : found->second, requested_at, now)) {
      gone.push_back(id);
    }
  }
  for (const auto id : gone) forget(id);
  return gone;
}

bool ReleaseTracker::survives(Wait& wait, const Reservation* listed, TimePoint requested_at,
                              TimePoint now) {
  auto& target = wait.target;
  // An older list may predate the reservation, or show an earlier holder of its id.
  const bool after_shown = requested_at > target.shown_at;
  if (!after_shown && requested_at < wait.since) return true;

  if (listed == nullptr) {
    if (after_shown) return false;
    // A new reservation can be missing from a list. The answer to RELEASE says whether it exists.
    if (wait.queue == &ReleaseTracker::unchecked_) {
      enqueue(wait, &ReleaseTracker::unreleased_, wait.progress.last_error ? wait.due : now);
    }
    return true;
  }
  if (!same_reservation({target.id, target.batch_id, "", target.time_stamp}, key_of(*listed)))
    return false;
  if (!target.time_stamp) target.time_stamp = listed->time_stamp;
  target.shown_at = std::min(target.shown_at, now);
  if (wait.queue == &ReleaseTracker::unchecked_)
    enqueue(wait, &ReleaseTracker::unreleased_, wait.due);
  return true;
}

const ReleaseProgress* ReleaseTracker::progress(ReservationId id) const {
  const auto found = waits_.find(id);
  return found == waits_.end() ? nullptr : &found->second.progress;
}

}  // namespace basil
