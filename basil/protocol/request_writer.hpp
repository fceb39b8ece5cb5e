#pragma once

#include <optional>
#include <string>

#include "basil/protocol/dialect.hpp"
#include "basil/protocol/error.hpp"
#include "basil/protocol/messages.hpp"

namespace basil {

enum class InventoryScope { Everything, ReservationsOnly };

std::string write_engine_query();
std::string write_system_query();
std::string write_inventory_query(Dialect dialect, InventoryScope scope);
Result<std::string> write_reserve(Dialect dialect, const ReserveRequest& request);
std::string write_confirm(Dialect dialect, ReservationId id, PaggId pagg);
std::string write_release(Dialect dialect, ReservationId id, std::optional<PaggId> pagg);
Result<std::string> write_switch(Dialect dialect, ReservationId id, SwitchAction action);
Result<std::string> write_status_query(Dialect dialect, ReservationId id);

}  // namespace basil
