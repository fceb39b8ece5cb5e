#pragma once

#include <map>
#include <string>
#include <vector>

#include "basil/config/slurm_syntax.hpp"

namespace select_cray::cli {

struct ConfiguredNode {
  std::string name;
  std::uint32_t cpus = 1;
  std::uint64_t memory_mb = 1;
};

/// slurm.conf, read from the file so that no daemon needs to be running.
class SlurmConf {
 public:
  explicit SlurmConf(const basil::ConfFile& file);

  /// Empty if unset.
  [[nodiscard]] std::string text(const std::string& key) const;
  [[nodiscard]] std::uint32_t number(const std::string& key, std::uint32_t fallback) const;

  std::vector<ConfiguredNode> nodes;

 private:
  std::map<std::string, std::string> values_;
};

/// "nid[00-02,07],login1" as single names. Empty if it is malformed.
std::vector<std::string> expand_host_list(std::string_view list);

}  // namespace select_cray::cli
