// apkill and xtprocadmin.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "mock_alps/machine/nid_list.hpp"
#include "mock_alps/server/tools.hpp"

namespace mock_alps {
namespace {

std::string with_case(std::string word, int (*convert)(int)) {
  for (char& c : word) c = static_cast<char>(convert(static_cast<unsigned char>(c)));
  return word;
}

int signal_named(const std::string& option) {
  auto name = with_case(option.substr(1), std::toupper);
  if (name.starts_with("SIG")) name.erase(0, 3);
  // In the order of their numbers, from 1.
  const auto names = fields_of(
      "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
      "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH POLL PWR SYS",
      ' ');
  int signal = 1;
  for (const auto& known : names) {
    if (name == known || name == std::to_string(signal)) return signal;
    ++signal;
  }
  throw UsageError{fmt::format("'{}' is not a signal", option)};
}

struct Attribute {
  std::string_view name;
  std::string_view heading;
  std::uint64_t (*of)(const Shape&);
};

using Count = std::uint64_t;
constexpr auto kAttributes = std::to_array<Attribute>({
    {"cpus", "CPUS", [](const Shape& shape) -> Count { return shape.cpus(); }},
    {"cu", "CU", [](const Shape& shape) -> Count { return shape.units(); }},
    {"cores", "CORES", [](const Shape& shape) -> Count { return shape.cpus(); }},
    {"availmem", "AVAILMEM", [](const Shape& shape) { return shape.memory_mb(); }},
    {"pagesz", "PAGESZ", [](const Shape&) { return Shape::kPageKb * 1024; }},
    {"clockmhz", "CLOCKMHZ", [](const Shape& shape) -> Count { return shape.clock_mhz; }},
    {"gpu", "GPU", [](const Shape& shape) -> Count { return shape.gpus.size(); }},
    {"sockets", "SOCKETS", [](const Shape& shape) -> Count { return shape.sockets; }},
    {"dies", "DIES", [](const Shape& shape) -> Count { return shape.segments(); }},
    {"c/cu", "C/CU", [](const Shape& shape) -> Count { return shape.threads_per_unit; }},
});

std::vector<Attribute> attributes_named(const std::string& list) {
  std::vector<Attribute> attributes;
  for (const auto& name : fields_of(with_case(list, std::tolower), ',')) {
    const auto* found =
        std::ranges::find(kAttributes, name == "mem" ? "availmem" : name, &Attribute::name);
    if (found == kAttributes.end())
      throw UsageError{fmt::format("there is no attribute '{}'; -A shows them all", name)};
    attributes.push_back(*found);
  }
  return attributes;
}

// Without attributes, each node's status and mode.
std::string node_listing(const Machine& machine, const std::vector<Nid>& nids,
                         const std::vector<Attribute>& attributes) {
  std::string text = "   NID    (HEX)    NODENAME     TYPE";
  for (const auto& attribute : attributes) text += fmt::format(" {:>4}", attribute.heading);
  text += attributes.empty() ? "    STATUS        MODE\n" : "\n";
  for (const Nid nid : nids) {
    const auto& node = *machine.find_node(nid);
    text += fmt::format("{:6} {:#8x} {:>11} {:>8}", nid, nid, node.name, "compute");
    for (const auto& attribute : attributes) {
      text += fmt::format(" {:{}}", attribute.of(*node.shape),
                          std::max<std::size_t>(attribute.heading.size(), 4));
    }
    const auto status = node.state == "ADMIN" ? "admindown" : with_case(node.state, std::tolower);
    if (attributes.empty())
      text += fmt::format(" {:>9} {:>11}", status, with_case(node.role, std::tolower));
    text += '\n';
  }
  return text;
}

std::vector<Nid> nids_named(const Machine& machine, const std::optional<std::string>& list) {
  if (!list) {
    std::vector<Nid> all;
    for (const auto& node : machine.nodes()) {
      if (node.present) all.push_back(node.nid);
    }
    std::ranges::sort(all);
    return all;
  }
  const auto nids = read_nid_list(*list);
  if (!nids) throw UsageError{fmt::format("'{}' is not a node list such as 4-7,12", *list)};
  for (const Nid nid : *nids) {
    if (machine.find_node(nid) == nullptr) throw Refusal{fmt::format("there is no node {}", nid)};
  }
  return *nids;
}

}  // namespace

ToolResult apkill(Machine& machine, const Arguments& arguments, const Caller& caller) {
  int signal = SIGTERM;
  std::vector<Apid> apids;
  for (const auto& word : arguments) {
    if (word.starts_with('-')) {
      signal = signal_named(word);
    } else if (const auto apid = to_number<Apid>(word)) {
      apids.push_back(*apid);
    } else {
      throw UsageError{fmt::format("'{}' is not an apid", word)};
    }
  }
  if (apids.empty()) throw UsageError{"usage: apkill [-SIGNAL] APID..."};

  ToolResult result;
  for (const Apid apid : apids) {
    try {
      machine.signal(apid, signal, caller);
    } catch (const Refusal& refusal) {
      result.errors += fmt::format("apkill: {}\n", refusal.what());
      result.status = 1;
    }
  }
  return result;
}

ToolResult xtprocadmin(Machine& machine, const Arguments& arguments, const Caller& caller) {
  constexpr const char* kUsage =
      "usage: xtprocadmin [-n NIDS] [-A | -a ATTRIBUTES | -k m batch|interactive | -k s "
      "up|down|admindown|suspect]";
  std::optional<std::string> list;
  std::string change;
  std::vector<Attribute> attributes;
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const auto next = [&] {
      return ++at < arguments.size() ? arguments[at] : throw UsageError{kUsage};
    };
    const auto& option = arguments[at];
    if (option == "-n") {
      list = next();
    } else if (option == "-a") {
      attributes = attributes_named(next());
    } else if (option == "-A") {
      attributes.assign(kAttributes.begin(), kAttributes.end());
    } else if (option == "-k" || option == "-km" || option == "-ks") {
      const auto key = option == "-k" ? next() : option.substr(2);
      change = with_case(next(), std::toupper);
      const bool is_mode = change == "BATCH" || change == "INTERACTIVE";
      const bool is_status =
          change == "UP" || change == "DOWN" || change == "ADMINDOWN" || change == "SUSPECT";
      if (key == "m" ? !is_mode : key != "s" || !is_status) throw UsageError{kUsage};
    } else {
      throw UsageError{kUsage};
    }
  }
  const auto nids = nids_named(machine, list);
  if (!change.empty()) {
    if (!caller.is_operator) throw Refusal{"permission denied"};
    for (const Nid nid : nids) machine.change_node(nid, change);
  }
  return {node_listing(machine, nids, attributes)};
}

}  // namespace mock_alps
