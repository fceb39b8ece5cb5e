#include "basil/cli/saved_reply.hpp"

#include <fmt/format.h>

#include "basil/cli/terminal.hpp"
#include "basil/protocol/reply_parser.hpp"
#include "basil/transport/files.hpp"
#include "basil/transport/xml_log.hpp"

namespace basil::cli {
namespace {

constexpr std::size_t kLogLimit = 2 * kXmlLogBytes;

Result<Reply> pick_from_log(std::string_view log, std::size_t entry,
                            const std::function<bool(const Reply&)>& wanted) {
  const auto entries = split_xml_log(log);
  if (entry > entries.size()) {
    throw Exit{kWrongUsage, fmt::format("the log has only {} entries", entries.size())};
  }
  if (entry > 0) return parse_reply(entries[entry - 1].reply);
  for (auto index = entries.size(); index-- > 0;) {
    auto reply = parse_reply(entries[index].reply);
    if (reply && wanted(*reply)) return reply;
  }
  return Reply{};
}

}  // namespace

Reply read_saved_reply(const std::string& path, std::size_t entry, const std::string& what,
                       const std::function<bool(const Reply&)>& wanted) {
  ReplyParser parser;
  std::string log;
  bool first = true;
  value_or_exit(stream_file(path == "-" ? "/dev/stdin" : path, [&](std::string_view piece) {
    const bool is_log = std::exchange(first, false) ? looks_like_xml_log(piece) : !log.empty();
    return is_log ? log.append(piece).size() < kLogLimit : parser.feed(piece);
  }));
  auto reply = log.empty() ? parser.finish() : pick_from_log(log, entry, wanted);
  if (!reply) throw Exit{kFailed, fmt::format("{}: {}", path, reply.error().describe())};
  if (!wanted(*reply)) throw Exit{kFailed, fmt::format("{} holds no {} reply", path, what)};
  return std::move(*reply);
}

Inventory read_saved_inventory(const std::string& path, std::size_t entry) {
  auto reply = read_saved_reply(path, entry, "INVENTORY",
                                [](const Reply& saved) { return saved.inventory || saved.system; });
  if (reply.inventory) return std::move(*reply.inventory);
  Inventory inventory;
  inventory.has_nodes = true;
  for (const auto& group : reply.system.value()) {
    for (const auto id : group.nodes) inventory.nodes.emplace_back(group.shape).id = id;
  }
  return inventory;
}

std::string read_xml_log(const std::string& path) {
  auto log = value_or_exit(read_file(path, kLogLimit));
  if (!log.empty() && !looks_like_xml_log(log)) throw Exit{kFailed, path + " is not an XMLLog"};
  return log;
}

}  // namespace basil::cli
