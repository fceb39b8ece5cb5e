#include "basil/client/procedures.hpp"

#include "basil/client/keyed_procedures.hpp"

namespace basil {
namespace {

// The newest match, unless it is older than the request: batch ids need not be unique.
const Reservation* find_made(const Inventory& list, const ReserveRequest& request, Duration age) {
  const auto earliest =
      list.time_stamp.value_or(0) - static_cast<std::int64_t>(to_seconds(age)) - 2;
  const Reservation* newest = nullptr;
  for (const auto& listed : list.reservations) {
    if (listed.user == request.user && listed.batch_id == request.batch_id &&
        listed.time_stamp.value_or(earliest) >= earliest &&
        (newest == nullptr || listed.time_stamp >= newest->time_stamp)) {
      newest = &listed;
    }
  }
  return newest;
}

}  // namespace

void list_reservations(Client& client, Handler<Inventory> done) {
  client.inventory(InventoryScope::ReservationsOnly, [&client, done = std::move(done)](
                                                         Result<Inventory> partial) {
    if (partial ? partial->has_reservations : !partial.error().refused_for_good()) {
      return done(std::move(partial));
    }
    client.inventory(InventoryScope::Everything, [done](Result<Inventory> full) {
      if (full && !full->has_reservations) {
        full = failure(Error::Kind::BadReply, "the inventory has no ReservationArray");
      }
      done(std::move(full));
    });
  });
}

void reserve_or_find(Client& client, const ReserveRequest& request, Handler<Reserved> done) {
  const auto started = client.clock().now();
  client.reserve(request, [=, &client, done = std::move(done)](Result<Reserved> reply) {
    if (reply || !reply.error().outcome_unknown()) return done(std::move(reply));
    list_reservations(client, [=, &client, lost = reply.error()](const Result<Inventory>& list) {
      const auto* made = list ? find_made(*list, request, client.clock().now() - started) : nullptr;
      if (made != nullptr) return done(Reserved{made->id, {}});
      Error error = lost;
      error.text += list ? "; ALPS lists no new reservation for this batch id"
                         : "; the reservation may exist, but looking it up failed too";
      done(tl::unexpected{std::move(error)});
    });
  });
}

void confirm_patiently(Client& client, Confirmation confirmation, Handler<void> done) {
  confirm_reservation(client,
                      {{confirmation.id, std::move(confirmation.batch_id)},
                       confirmation.pagg,
                       confirmation.give_up_at,
                       confirmation.maybe_confirmed},
                      std::move(done));
}

void switch_and_wait(Client& client, ReservationId id, SwitchAction action, Handler<void> done,
                     Duration patience) {
  switch_reservation(client, {{id}, action, patience},
                     [done = std::move(done)](const Result<SwitchOutcome>& outcome) {
                       if (!outcome) return done(tl::unexpected{outcome.error()});
                       if (outcome == SwitchOutcome::Done) return done({});
                       done(failure(Error::Kind::Refused, "ALPS reports the status INVALID"));
                     });
}

}  // namespace basil
