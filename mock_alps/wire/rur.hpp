// The records that Cray's Resource Utilization Reporting writes when an application has ended.
#pragma once

#include "mock_alps/machine/machine.hpp"

namespace mock_alps {

enum class RurSpelling : std::uint8_t { Dictionaries, Lists };

/// One line for each of the plugins taskstats, energy and timestamp.
std::string rur_records(const Machine& machine, const Application& application,
                        const Reservation& reservation, RurSpelling spelling);

}  // namespace mock_alps
