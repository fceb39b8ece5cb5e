#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "basil/config/settings.hpp"

namespace basil {

/// The documented spelling of a key written in any letter case.
std::optional<std::string_view> known_key(std::string_view written);
std::string_view nearest_key(std::string_view written);

/// Slurm 17.11 read it; we accept it and keep nothing of it.
bool is_obsolete_key(std::string_view key);

/// Sets a known key, or says what was expected instead of `value`.
std::optional<std::string> assign(Settings& settings, std::string_view key, std::string_view value);

}  // namespace basil
