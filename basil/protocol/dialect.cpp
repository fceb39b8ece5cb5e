#include "basil/protocol/dialect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "basil/protocol/text.hpp"

namespace basil {
namespace {

constexpr std::array<std::string_view, 9> kNames{"1.0", "1.1-early", "1.1", "1.2", "1.3",
                                                 "1.4", "1.5",       "1.6", "1.7"};

}  // namespace

std::string_view name_of(Dialect dialect) { return kNames.at(static_cast<std::size_t>(dialect)); }

std::optional<Dialect> dialect_named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Dialect>(found - kNames.begin());
}

std::string_view protocol_of(Dialect dialect) { return name_of(dialect).substr(0, 3); }

std::optional<Dialect> dialect_of_engine(std::string_view version) {
  if (equal_ignoring_case(version, "latest")) return Dialect::V1_3;
  const auto parts = split(version, '.');
  const auto major = parse_number<unsigned>(parts[0]);
  const auto minor = parts.size() > 1 ? parse_number<unsigned>(parts[1]) : 0U;
  if (!major || !minor || *major == 0) return std::nullopt;

  const std::pair release{*major, *minor};
  if (release < std::pair{1U, 3U}) return Dialect::V1_1Early;
  if (release < std::pair{4U, 0U}) return Dialect::V1_1;
  if (release < std::pair{5U, 1U}) return Dialect::V1_2;
  return Dialect::V1_3;
}

Result<Dialect> negotiate(const Engine& engine) {
  const auto by_version = dialect_of_engine(engine.version);
  std::optional<Dialect> best = engine.protocols.empty() ? by_version : std::nullopt;
  for (const auto& protocol : engine.protocols) best = std::max(best, dialect_named(protocol));
  if (!best) {
    return failure(Error::Kind::BadReply,
                   fmt::format("ALPS engine '{}' offers no BASIL version from 1.0 to 1.7",
                               printable(engine.version, 40)));
  }
  return best == Dialect::V1_1 && by_version == Dialect::V1_1Early ? Dialect::V1_1Early : *best;
}

}  // namespace basil
