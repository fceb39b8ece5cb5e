// How basilctl prints each kind of answer.
#pragma once

#include <string>
#include <vector>

#include "basil/config/settings.hpp"
#include "basil/protocol/messages.hpp"
#include "basil/transport/xml_log.hpp"

namespace basil::cli {

enum class Format { Table, Json };

struct ReleaseOutcome {
  ReservationId id;
  std::string state;  ///< "gone", "accepted" or "unknown".
  std::optional<std::uint32_t> claims{};
  std::string error{};
};

void print(const Engine& engine, Format format);
void print(const Inventory& inventory, Format format);
void print(const std::vector<NodeGroup>& groups, Format format);
void print(const Reserved& reserved, Format format);
void print(const Confirmed& confirmed, Format format);
void print(const std::vector<ReleaseOutcome>& outcomes, Format format);
void print(const std::vector<ReservationStatus>& statuses, Format format);
void print(const Settings& settings, Format format);
void print(const std::vector<XmlLogEntry>& entries, Format format);

}  // namespace basil::cli
