#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "basil/protocol/error.hpp"

namespace basil {

/// Passes a file to `consume` piece by piece, until its end or until `consume` returns false.
Result<void> stream_file(const std::string& path,
                         const std::function<bool(std::string_view)>& consume);

Result<std::string> read_file(const std::string& path, std::size_t limit);

enum class Durability { Cache, SurvivesPowerLoss };

/// Readers see the old contents or the new, never a part.
Result<void> replace_file(const std::string& path, std::string_view contents, unsigned mode,
                          Durability durability = Durability::Cache);

}  // namespace basil
