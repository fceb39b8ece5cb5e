// The elements and attributes that a BASIL request may hold, and the version that brought each.
#pragma once

#include <string_view>

#include "mock_alps/wire/engine.hpp"

namespace mock_alps {

bool has_element(const Form& form, std::string_view parent, std::string_view element);
bool has_attribute(const Form& form, std::string_view element, std::string_view attribute);

}  // namespace mock_alps
