#pragma once

#include "mock_alps/wire/service.hpp"

namespace mock_alps {

/// CAPMC's get_node_energy_counter.
Answer energy_counters(Machine& machine, const std::string& request);

}  // namespace mock_alps
