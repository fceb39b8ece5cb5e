#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "basil/protocol/error.hpp"
#include "basil/protocol/ids.hpp"

namespace basil {

/// The most nodes that one list or one reply may name.
inline constexpr std::size_t kMaxNodes = 500'000;

/// Reads "40-43,48", keeping the order.
Result<std::vector<NodeId>> parse_node_list(std::string_view text);

/// Writes runs as ranges, keeping the order.
std::string format_node_list(std::span<const NodeId> nodes);

}  // namespace basil
