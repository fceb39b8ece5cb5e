#include "tests/simulation/judge.hpp"

#include <fmt/format.h>

#include <csignal>

namespace simulation {
namespace {

using Kind = Call::Kind;
using mock_alps::Activity;
using mock_alps::Reservation;

/// The longest that a daemon may rely on a list, for lists as short as the simulation's.
constexpr Duration kListTrust = 1010ms;
/// A step daemon confirms without a list while its job's age, in whole seconds, is at most 2.
constexpr Duration kFreshTicket = 3010ms;
constexpr double kListsPerSecond = 4.5;
constexpr double kListBurst = 12;

bool has(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

Kind kind_of(const std::string& request) {
  if (has(request, "\"INVENTORY\"")) return has(request, "Array") ? Kind::List : Kind::Inventory;
  if (has(request, "\"RESERVE\"")) return Kind::Reserve;
  if (has(request, "\"CONFIRM\"")) return Kind::Confirm;
  if (has(request, "\"RELEASE\"")) return Kind::Release;
  return has(request, "\"SWITCH\"") ? Kind::Switch : Kind::Other;
}

std::uint64_t number_in(const std::string& request, std::string_view attribute) {
  const auto at = request.find(attribute);
  return at == std::string::npos ? 0 : std::stoull(request.substr(at + attribute.size() + 2, 20));
}

}  // namespace

const Reservation* Judge::holder_of(mock_alps::ResId id) const {
  const auto found = alps_.machine.reservations().find(id);
  return found == alps_.machine.reservations().end() ? nullptr : &found->second;
}

Judge::Made Judge::made(const Reservation& reservation) const {
  const auto found = made_.find(reservation.serial);
  return found == made_.end() ? Made{} : found->second;
}

void Judge::on_send(Call& call, const std::string& request) {
  auto& sender = *call.sender;
  if (!sender.may_act()) throw BrokenPromise{"ALPS was called under Slurm's locks, or out of turn"};
  call.kind = kind_of(request);
  call.id = static_cast<mock_alps::ResId>(number_in(request, "reservation_id"));
  call.sent_at = alps_.clock.now();
  call.follows_list = call.sent_at - sender.knowledge->last_list_at <= kListTrust;
  if (const auto* holder = holder_of(call.id)) {
    call.holder_when_sent = holder->serial;
    call.holder_was_listed = sender.knowledge->listed.contains(holder->serial);
  }
  if (call.kind == Kind::Confirm)
    call.first_confirm = sender.confirming.insert(number_in(request, "pagg_id")).second;
  if (call.kind == Kind::Release && sender.released.contains(call.holder_when_sent))
    throw BrokenPromise{fmt::format("RELEASE of reservation {} was repeated", call.id)};

  // A daemon has a budget of lists per second. A CONFIRM or STATUS adds the lists that check its
  // id.
  if (call.kind == Kind::List) spend_list_budget(*sender.knowledge, 1);
  if (call.kind == Kind::Confirm) spend_list_budget(*sender.knowledge, -6);
  if (call.kind == Kind::Other) spend_list_budget(*sender.knowledge, -1);
}

void Judge::spend_list_budget(Knowledge& knowledge, double lists) const {
  const auto now = alps_.clock.now();
  const auto earned = kListsPerSecond * basil::to_seconds(now - knowledge.budget_at);
  auto& budget = knowledge.list_budget;
  budget = std::max(budget, std::min(kListBurst, budget + earned)) - lists;
  knowledge.budget_at = now;
  if (budget < 0) throw BrokenPromise{"the lists grew with the number of waiting jobs"};
}

void Judge::on_effect(Call& call, const mock_alps::Event& event) {
  if (event.kind == "answered" && (call.kind == Kind::List || call.kind == Kind::Inventory)) {
    for (const auto& [id, reservation] : alps_.machine.reservations()) {
      if (alps_.machine.is_visible(reservation)) call.shown.push_back(reservation.serial);
    }
  }
  const auto* reservation = holder_of(event.reservation);
  if (reservation == nullptr) return;
  if (event.kind == "reserved") on_reserved(call, *reservation);
  if (event.kind == "confirmed") on_confirmed(call, *reservation);
  if (event.kind == "released") on_released(call, *reservation);
  if (event.kind == "switching") on_switched(call, *reservation);
}

void Judge::on_answer(const Call& call, const std::string& answer) {
  if (!answer.ends_with("</BasilResponse>\n") || !has(answer, "status=\"SUCCESS\"")) return;
  auto& sender = *call.sender;
  if (call.kind == Kind::Release && call.holder_was_listed)
    sender.released.insert(call.holder_when_sent);
  if (call.kind != Kind::List && call.kind != Kind::Inventory) return;
  // A step daemon goes by one list, and remembers no earlier one.
  if (sender.job) sender.knowledge->listed.clear();
  sender.knowledge->listed.insert(call.shown.begin(), call.shown.end());
  sender.knowledge->last_list_at = alps_.clock.now();
}

void Judge::on_reserved(const Call& call, const Reservation& reservation) {
  const bool announced = call.awaited() && call.sender->may_act();
  made_[reservation.serial] = {announced ? truth_.attempt_of(reservation.batch_id) : 0, announced};
  for (const auto& [id, other] : alps_.machine.reservations()) {
    if (announced && id != reservation.id && other.batch_id == reservation.batch_id &&
        made(other).announced) {
      throw BrokenPromise{
          fmt::format("job {} reserved again before reservation {} was gone", other.batch_id, id)};
    }
  }
}

void Judge::on_confirmed(const Call& call, const Reservation& reservation) {
  const auto session = reservation.pagg.value();
  const auto job = call.sender->job ? *call.sender->job : truth_.job_of_session(session);
  if (reservation.batch_id == batch_id_of(job) && reservation.user == "ines") {
    confirmed_.emplace(job, session);
    if (made_.contains(reservation.serial)) made_.at(reservation.serial).confirmed = true;
    return;
  }
  // The first CONFIRM relies on RESERVE's answer, as long as that is fresh.
  const bool on_fresh_ticket =
      call.first_confirm &&
      (!call.sender->job || call.sent_at - call.sender->job_started_at <= kFreshTicket);
  if (on_fresh_ticket && call.holder_when_sent == reservation.serial) {
    excuse(Excuse::ReusedBeforeConfirm);
  } else {
    excuse_reuse(call, reservation, "confirmed");
  }
  misconfirmed_.insert({job, job_of(reservation.batch_id).value_or(job)});
}

void Judge::on_released(const Call& call, const Reservation& reservation) {
  if (!made_.contains(reservation.serial)) {
    if (reservation.batch_id == "UNKNOWN" || !orphans_may_go_)
      excuse_reuse(call, reservation, "released");
    return;
  }
  // A controller may discard a reservation that is neither handed to its job nor confirmed for it.
  // It cannot recall that RELEASE as it stops, so the next one must not use the reservation first.
  const auto origin = made(reservation);
  const bool discarded = !call.sender->job && !origin.handed_over && !origin.confirmed;
  if (truth_.is_live(origin.attempt) && !discarded) excuse_reuse(call, reservation, "released");
}

void Judge::on_switched(const Call& call, const Reservation& reservation) {
  if (!suspended_.contains(made(reservation).attempt) && !reservation.released)
    excuse_reuse(call, reservation, "switched");
  if (made_.contains(reservation.serial))
    made_.at(reservation.serial).switched_late = !call.awaited() || !call.sender->may_act();
}

// The call has hit the wrong reservation. That is excused only if the sender had just checked the
// id, and could not have known that ALPS had given it to another reservation.
void Judge::excuse_reuse(const Call& call, const Reservation& victim, const char* deed) {
  if (call.follows_list || call.first_confirm) {
    if (call.holder_when_sent != victim.serial) return excuse(Excuse::ReusedInFlight);
    if (call.follows_list && !call.holder_was_listed) return excuse(Excuse::ReusedSinceList);
  }
  throw BrokenPromise{fmt::format("reservation {} of batch id {} and user {} was wrongly {}",
                                  victim.id, victim.batch_id, victim.user, deed)};
}

void Judge::on_allocation(const Nodes& nodes) {
  for (const auto node : nodes) {
    for (const auto id : alps_.machine.find_node(node.value())->holders) {
      const auto& holder = *holder_of(id);
      if (!made(holder).announced || holder.activity == Activity::Suspended) continue;
      if (made(holder).switched_late) return excuse(Excuse::LateSwitch);
      throw BrokenPromise{
          fmt::format("node {} was given out while reservation {} held it", node.value(), id)};
    }
  }
}

void Judge::on_hand_over(JobId job, Attempt attempt, ReservationId id, const Nodes& nodes) {
  const auto* reservation = holder_of(id.value());
  if (reservation == nullptr || reservation->batch_id != batch_id_of(job) ||
      !made_.contains(reservation->serial)) {
    return;  // ALPS has lost it, and CONFIRM will say so.
  }
  const auto nids = alps_.machine.nids_of(reservation->shares);
  if (!std::ranges::equal(nids, nodes, {}, {}, &NodeId::value)) return;
  auto& origin = made_.at(reservation->serial);
  origin.attempt = attempt;
  origin.handed_over = origin.announced = true;
}

void Judge::on_script_start(JobId job, std::uint64_t session) {
  if (!confirmed_.contains({job, session}) && !misconfirmed_.contains(job))
    throw BrokenPromise{fmt::format("job {} runs unconfirmed", job.value())};
}

void Judge::on_resumption(Attempt attempt) {
  for (const auto& [id, reservation] : alps_.machine.reservations()) {
    const auto origin = made(reservation);
    if (origin.attempt != attempt || !origin.handed_over ||
        reservation.activity == Activity::Running) {
      continue;
    }
    if (origin.switched_late) return excuse(Excuse::LateSwitch);
    throw BrokenPromise{fmt::format("a script went on while reservation {} was switched out", id)};
  }
}

void Judge::on_apkill(mock_alps::Apid apid, int signal) const {
  const auto& reservation = *alps_.machine.reservation_of(apid);
  const auto attempt = made(reservation).attempt;
  const bool allowed = signal == SIGUSR1 ? warned_.contains(attempt)
                                         : reservation.released && !truth_.is_live(attempt);
  if (!allowed)
    throw BrokenPromise{
        fmt::format("reservation {} wrongly got signal {}", reservation.id, signal)};
}

void Judge::on_finish(JobId job, Attempt attempt) const {
  for (const auto& [id, reservation] : alps_.machine.reservations()) {
    if (made(reservation).announced && made(reservation).attempt == attempt)
      throw BrokenPromise{
          fmt::format("job {} finished while ALPS held reservation {}", job.value(), id)};
  }
}

}  // namespace simulation
