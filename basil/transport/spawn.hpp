#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "basil/protocol/error.hpp"
#include "basil/transport/file_descriptor.hpp"

namespace basil {

struct Spawned {
  pid_t pid = -1;         ///< Also its process group.
  FileDescriptor output;  ///< Non-blocking, like the next.
  FileDescriptor errors;
};

Result<Spawned> spawn(const std::vector<std::string>& command, std::string_view input);

}  // namespace basil
