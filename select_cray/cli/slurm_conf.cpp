#include "select_cray/cli/slurm_conf.hpp"

#include <fmt/core.h>

#include "basil/protocol/node_list.hpp"
#include "basil/protocol/text.hpp"

namespace select_cray::cli {
namespace {

using Values = std::map<std::string, std::string>;

template <class Number = std::uint32_t>
Number number_in(const Values& values, const std::string& key, Number fallback) {
  const auto found = values.find(key);
  return found == values.end() ? fallback
                               : basil::parse_number<Number>(found->second).value_or(fallback);
}

ConfiguredNode node_from(const Values& line) {
  const auto sockets = number_in(
      line, "SOCKETS", number_in(line, "BOARDS", 1U) * number_in(line, "SOCKETSPERBOARD", 1U));
  const auto threads =
      sockets * number_in(line, "CORESPERSOCKET", 1U) * number_in(line, "THREADSPERCORE", 1U);
  return {{},
          number_in(line, "CPUS", number_in(line, "PROCS", threads)),
          number_in<std::uint64_t>(line, "REALMEMORY", 1)};
}

}  // namespace

SlurmConf::SlurmConf(const basil::ConfFile& file) {
  std::map<int, Values> lines;
  for (const auto& entry : file.assignments)
    lines[entry.statement][basil::to_upper(entry.key)] = entry.value;

  Values defaults;
  for (auto& [statement, line] : lines) {
    const auto names = line.extract("NODENAME");
    if (!names) {
      for (const auto& [key, value] : line) values_[key] = value;
      continue;
    }
    line.insert(defaults.begin(), defaults.end());
    if (basil::equal_ignoring_case(names.mapped(), "DEFAULT")) {
      defaults = line;
      continue;
    }
    const auto shape = node_from(line);
    for (auto& name : expand_host_list(names.mapped()))
      nodes.emplace_back(shape).name = std::move(name);
  }
}

std::string SlurmConf::text(const std::string& key) const {
  const auto found = values_.find(basil::to_upper(key));
  return found == values_.end() ? "" : found->second;
}

std::uint32_t SlurmConf::number(const std::string& key, std::uint32_t fallback) const {
  return number_in(values_, basil::to_upper(key), fallback);
}

std::vector<std::string> expand_host_list(std::string_view list) {
  std::vector<std::string> names;
  while (!list.empty()) {
    const auto stop = std::min(list.find_first_of(",["), list.size());
    const auto prefix = list.substr(0, stop);
    list.remove_prefix(stop);
    if (list.starts_with('[')) {
      const auto close = list.find(']');
      if (close == std::string_view::npos) return {};
      for (const auto range : basil::split(list.substr(1, close - 1), ',')) {
        const auto ids = basil::parse_node_list(range);
        if (!ids || names.size() > basil::kMaxNodes) return {};
        const auto width = range.substr(0, range.find('-')).size();
        for (const auto id : *ids)
          names.push_back(fmt::format("{}{:0{}}", prefix, id.value(), width));
      }
      list.remove_prefix(close + 1);
    } else {
      names.emplace_back(prefix);
    }
    if (list.starts_with(',')) list.remove_prefix(1);
  }
  return names;
}

}  // namespace select_cray::cli
