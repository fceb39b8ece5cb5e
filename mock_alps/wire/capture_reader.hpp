#pragma once

#include "mock_alps/machine/hardware.hpp"

namespace mock_alps {

/// The nodes of a saved INVENTORY reply, in its order, with their ids, names, roles, states and
/// hardware. Its reservations are left behind.
std::vector<Node> clone_nodes(const std::string& path);

}  // namespace mock_alps
