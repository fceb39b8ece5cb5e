#include <nlohmann/json.hpp>

#include "select_cray/accounting/attempt.hpp"

namespace select_cray {

// These names are a stored format. A change needs a new version, and a way to read the old one.
constexpr int kVersion = 1;
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeEnergy, nid, joules, measured, sampled_at, counter,
                                   first_sampled_at)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProfileRow, time, joules, measured)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AprunRecord, apid, command, width, first_seen, last_seen)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Profile, with_energy, max_bytes, rows, samples, stride, apruns,
                                   apruns_dropped, newest_apid)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Attempt, job, number, user, uid, gid, reservation, db_index,
                                   tres, start, end, interval, nodes, energy_owed)

std::string write_attempt(const Attempt& attempt) {
  nlohmann::json json = attempt;
  json["version"] = kVersion;
  if (attempt.profile) json["profile"] = *attempt.profile;
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

Attempt read_attempt(const std::string& text) {
  const auto json = nlohmann::json::parse(text);
  if (json.at("version") != kVersion)
    throw std::runtime_error{"its version is " + json.at("version").dump()};
  auto attempt = json.get<Attempt>();
  if (!json.contains("profile")) return attempt;

  const auto& profile = attempt.profile.emplace(json.at("profile").get<Profile>());
  bool consistent = profile.stride > 0;
  for (const auto& row : profile.rows) {
    consistent = consistent && row.joules.size() == attempt.nodes.size() &&
                 row.measured.size() == attempt.nodes.size();
  }
  if (!consistent) throw std::runtime_error{"its profile does not match its nodes"};
  return attempt;
}

}  // namespace select_cray
