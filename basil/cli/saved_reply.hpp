#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "basil/protocol/messages.hpp"

namespace basil::cli {

/// The reply in a file, or on stdin for "-". From an XMLLog it takes the numbered entry, or for 0
/// the last reply that is `wanted`. Throws Exit.
Reply read_saved_reply(const std::string& path, std::size_t entry, const std::string& what,
                       const std::function<bool(const Reply&)>& wanted);

/// The nodes of an INVENTORY or a SYSTEM reply.
Inventory read_saved_inventory(const std::string& path, std::size_t entry = 0);

std::string read_xml_log(const std::string& path);

}  // namespace basil::cli
