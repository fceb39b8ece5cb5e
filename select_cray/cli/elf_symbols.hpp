#pragma once

#include <cstdint>
#include <string>

#include "basil/protocol/error.hpp"

namespace select_cray::cli {

struct PluginIdentity {
  std::string type;           ///< "select/cray", "spank" and so on; empty if it is no Slurm plugin.
  std::uint32_t version = 0;  ///< Major, minor and micro, a byte each.
};

/// Reads plugin_type and plugin_version from the file. Loading it would run its code, and would
/// fail outside Slurm's daemons.
basil::Result<PluginIdentity> identify_plugin(const std::string& path);

}  // namespace select_cray::cli
