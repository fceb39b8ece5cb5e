#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "mock_alps/machine/nid_list.hpp"
#include "mock_alps/server/tools.hpp"

namespace mock_alps {
namespace {

using Json = nlohmann::ordered_json;

std::string line_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string stats(Service& service) {
  const auto& counted = service.statistics();
  const auto& machine = service.machine();
  std::size_t applications = 0;
  for (const auto& [id, reservation] : machine.reservations())
    applications += reservation.claims.size();
  return line_of({{"calls", counted.calls},
                  {"queries", counted.queries},
                  {"full_inventories", counted.full_inventories},
                  {"apkill", counted.apkill},
                  {"reservations", machine.reservations().size()},
                  {"applications", applications},
                  {"conflicts", machine.conflicts()},
                  {"capmc", counted.capmc},
                  {"http_connections", counted.http_connections}});
}

std::string events(const Machine& machine, bool as_json) {
  std::string text;
  for (const auto& event : machine.events()) {
    if (as_json) {
      text += line_of({{"seconds", event.seconds},
                       {"event", event.kind},
                       {"reservation", event.reservation},
                       {"batch_id", event.batch_id},
                       {"nodes", event.nodes},
                       {"detail", event.detail}});
      continue;
    }
    auto line = fmt::format("{:9.3f} {}", event.seconds, event.kind);
    if (event.reservation != 0) line += fmt::format(" reservation={}", event.reservation);
    if (!event.batch_id.empty()) line += " batch_id=" + event.batch_id;
    if (!event.nodes.empty()) line += " nodes=" + event.nodes;
    if (!event.detail.empty()) line += " " + event.detail;
    std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, '?');
    text += line + "\n";
  }
  return text;
}

std::string energy(const Machine& machine) {
  Json nodes = Json::array();
  for (const auto& node : machine.nodes())
    nodes.push_back({{"nid", node.nid}, {"joules", node.meter.total(machine.now())}});
  return line_of({{"nodes", nodes}});
}

void change_nodes(Machine& machine, const std::string& list, std::string change) {
  const auto nids = read_nid_list(list);
  if (!nids) throw UsageError{fmt::format("'{}' is not a node list such as 4-7,12", list)};
  for (const Nid nid : *nids) {
    if (machine.find_node(nid) == nullptr)
      throw UsageError{fmt::format("there is no node {}", nid)};
  }
  for (char& c : change) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  for (const Nid nid : *nids) machine.change_node(nid, change);
}

}  // namespace

ToolResult control(Service& service, const Arguments& arguments, const Caller& caller) {
  auto& machine = service.machine();
  const auto argument = [&](std::size_t index) {
    return index < arguments.size() ? arguments[index] : "";
  };
  const auto verb = argument(0);
  if (verb == "stats") return {stats(service)};
  if (verb == "events") return {events(machine, argument(1) == "json")};
  if (verb == "energy") return {energy(machine)};
  if (verb == "fault-list") {
    std::string text;
    for (const auto& fault : machine.faults()) text += write_fault(fault) + "\n";
    return {text};
  }

  if (!caller.is_operator) throw Refusal{"permission denied"};
  if (verb == "fault-add") {
    machine.add_fault(read_fault(argument(1)));
  } else if (verb == "fault-clear") {
    machine.clear_faults(argument(1).empty() ? std::nullopt
                                             : std::optional{fault_kind_named(argument(1))});
  } else if (verb == "node") {
    change_nodes(machine, argument(1), argument(2));
  } else if (verb == "restart") {
    machine.restart(seconds_of(to_number<double>(argument(1)).value_or(0)),
                    argument(2) == "forget");
  } else {
    throw UsageError{"unknown command"};
  }
  return {};
}

}  // namespace mock_alps
