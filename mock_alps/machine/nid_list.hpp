#pragma once

#include "mock_alps/machine/basics.hpp"

namespace mock_alps {

/// Reads "40-43,48". Nothing if it is malformed or names more than a million nodes.
std::optional<std::vector<Nid>> read_nid_list(std::string_view text);

std::string write_nid_list(const std::vector<Nid>& nids);

}  // namespace mock_alps
