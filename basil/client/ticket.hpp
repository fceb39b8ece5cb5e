#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "basil/protocol/dialect.hpp"
#include "basil/protocol/ids.hpp"

namespace basil {

/// What the process that reserved hands to those that confirm, release or report. As text it is
/// one line: "ALPS/1 reservation=4107 basil=1.2". It is stored with jobs, so a reader passes over
/// words that it does not know.
struct Ticket {
  std::optional<ReservationId> reservation;  ///< None for a job without nodes.
  std::optional<Dialect> dialect;
  bool switched = false;     ///< It may be switched out.
  bool warned = false;       ///< Its applications have been told of a preemption.
  std::string unprofiled{};  ///< Series that its --profile will not get, joined by commas.
  bool signalled = false;    ///< Its applications have had the signal of sbatch --signal.
  bool operator==(const Ticket&) const = default;
};

std::string write_ticket(const Ticket& ticket);

/// Reads the ticket that opens `text`; later lines are somebody else's.
std::optional<Ticket> read_ticket(std::string_view text);

}  // namespace basil
