#include "basil/protocol/node_list.hpp"

#include <fmt/format.h>

#include "basil/protocol/text.hpp"

namespace basil {

Result<std::vector<NodeId>> parse_node_list(std::string_view text) {
  std::vector<NodeId> nodes;
  text = trim(text);
  for (bool more = !text.empty(); more;) {
    const auto comma = text.find(',');
    const auto item = text.substr(0, comma);
    more = comma != std::string_view::npos;
    if (more) text.remove_prefix(comma + 1);

    const auto dash = item.find('-');
    const auto low = parse_number<NodeId::Value>(item.substr(0, dash));
    const auto high =
        dash == std::string_view::npos ? low : parse_number<NodeId::Value>(item.substr(dash + 1));
    if (!low || !high || *high < *low) {
      return failure(Error::Kind::Invalid,
                     fmt::format("'{}' in a node list is neither a node id nor a rising range",
                                 printable(item, 40)));
    }
    if (nodes.size() + (*high - *low) >= kMaxNodes) {
      return failure(Error::Kind::Invalid,
                     fmt::format("a node list names more than {} nodes", kMaxNodes));
    }
    for (std::uint64_t id = *low; id <= *high; ++id) {
      nodes.emplace_back(static_cast<NodeId::Value>(id));
    }
  }
  return nodes;
}

std::string format_node_list(std::span<const NodeId> nodes) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < nodes.size(); first = ++last) {
    while (last + 1 < nodes.size() && nodes[last + 1].value() == nodes[last].value() + 1ULL) ++last;
    if (first > 0) text += ',';
    text += std::to_string(nodes[first].value());
    if (last > first) text += '-' + std::to_string(nodes[last].value());
  }
  return text;
}

}  // namespace basil
