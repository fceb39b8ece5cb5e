#pragma once

#include <sys/types.h>

#include <filesystem>
#include <vector>

#include "basil/protocol/text.hpp"
#include "basil/transport/files.hpp"

namespace basil {

/// Those processes of this host that `chosen` accepts and whose real user is `owner`.
template <class Predicate>
std::vector<pid_t> processes_of(uid_t owner, Predicate chosen) {
  const auto owner_line = "\nUid:\t" + std::to_string(owner) + "\t";
  std::vector<pid_t> found;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc", ignored}) {
    const auto pid = parse_number<pid_t>(entry.path().filename().native());
    if (!pid || !chosen(*pid)) continue;
    const auto status = read_file(entry.path() / "status", std::size_t{1} << 20).value_or("");
    if (status.find(owner_line) != std::string::npos) found.push_back(*pid);
  }
  return found;
}

}  // namespace basil
