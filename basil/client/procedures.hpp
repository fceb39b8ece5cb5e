// Tasks that take more than one BASIL call to do safely.
#pragma once

#include <string>

#include "basil/client/client.hpp"

namespace basil {

/// A complete list of reservations; a full inventory where ALPS will not give the list alone.
void list_reservations(Client& client, Handler<Inventory> done);

/// One RESERVE. If its reply is lost, the reservation is looked up by user and batch id.
void reserve_or_find(Client& client, const ReserveRequest& request, Handler<Reserved> done);

struct Confirmation {
  ReservationId id;
  std::string batch_id;
  PaggId pagg;
  TimePoint give_up_at;
  bool maybe_confirmed = false;  ///< An earlier CONFIRM for this pagg may have got through.
};

/// CONFIRM, retried. A new reservation can be invisible for a moment, so even a permanent refusal
/// gets a few tries; and "already confirmed" after a lost reply counts as success if ALPS still
/// lists the reservation under this batch id.
void confirm_patiently(Client& client, Confirmation confirmation, Handler<void> done);

/// SWITCH, then STATUS until the reservation is suspended or running, or `patience` has passed.
void switch_and_wait(Client& client, ReservationId id, SwitchAction action, Handler<void> done,
                     Duration patience = std::chrono::seconds{35});

}  // namespace basil
