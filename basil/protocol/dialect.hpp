#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "basil/protocol/error.hpp"
#include "basil/protocol/messages.hpp"

namespace basil {

/// A protocol version. BASIL 1.1 changed between engines without changing its number.
enum class Dialect { V1_0, V1_1Early, V1_1, V1_2, V1_3, V1_4, V1_5, V1_6, V1_7 };

/// "1.0" to "1.7", and "1.1-early".
std::string_view name_of(Dialect dialect);
std::optional<Dialect> dialect_named(std::string_view name);

/// The value of the `protocol` attribute.
std::string_view protocol_of(Dialect dialect);

/// The newest dialect that an engine version such as "5.2.4", or "latest", is known to speak.
std::optional<Dialect> dialect_of_engine(std::string_view version);

/// The newest dialect that both sides speak.
Result<Dialect> negotiate(const Engine& engine);

}  // namespace basil
