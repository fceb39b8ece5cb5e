#include "select_cray/shape/job_layout.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "basil/protocol/text.hpp"

namespace select_cray {
namespace {

template <class T, class Visit>
void for_each_run(std::span<const T> items, Visit visit) {
  for (auto first = items.begin(); first != items.end();) {
    const auto last =
        std::find_if(first, items.end(), [&](const T& item) { return item != *first; });
    visit(*first, last - first);
    first = last;
  }
}

}  // namespace

std::string write_layout(std::span<const NodePlan> plan) {
  std::vector<ReservedNode> nodes;
  for (const auto& node : plan) {
    nodes.push_back({node.tasks, node.pe_limit * node.depth, node.pe_limit * node.memory_mb,
                     node.threads, node.compute_units, node.sockets});
  }
  std::string text = "1";
  for_each_run<ReservedNode>(nodes, [&](const ReservedNode& node, std::ptrdiff_t count) {
    text += fmt::format(" {}:{}:{}:{}:{}:{}:{}", count, node.tasks, node.cpus, node.memory_mb,
                        node.threads, node.compute_units, node.sockets);
  });
  return text;
}

std::optional<std::vector<ReservedNode>> read_layout(std::string_view text, std::size_t nodes) {
  if (!text.starts_with("1 ")) return std::nullopt;
  std::vector<ReservedNode> layout;
  for (const auto run : basil::split(text.substr(2), ' ')) {
    std::vector<std::uint32_t> fields;
    for (const auto field : basil::split(run, ':')) {
      const auto number = basil::parse_number<std::uint32_t>(field);
      if (!number) return std::nullopt;
      fields.push_back(*number);
    }
    if (fields.size() < 7 || fields[0] > nodes - layout.size()) return std::nullopt;
    layout.insert(layout.end(), fields[0],
                  {fields[1], fields[2], fields[3], fields[4], fields[5], fields[6]});
  }
  return layout.size() == nodes ? std::optional{layout} : std::nullopt;
}

std::string write_task_counts(std::span<const std::uint32_t> tasks) {
  std::string text;
  for_each_run(tasks, [&](std::uint32_t count, std::ptrdiff_t nodes) {
    text += fmt::format("{}{}", text.empty() ? "" : ",", count);
    if (nodes > 1) text += fmt::format("(x{})", nodes);
  });
  return text;
}

}  // namespace select_cray
