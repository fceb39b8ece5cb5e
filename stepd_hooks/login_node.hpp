// What the slurmstepds of one login node share, through files in a directory that only slurmd's
// user can write. Locks are flock()s, so a killed stepd leaves nothing to clean up.
#pragma once

#include <optional>
#include <string>

#include "basil/release/release_watcher.hpp"
#include "basil/transport/file_descriptor.hpp"

namespace stepd_hooks {

/// The right to wait for a release, held for as long as this object lives.
struct WaiterSlot {
  basil::FileDescriptor lock;
  unsigned index = 0;
};

std::optional<WaiterSlot> take_waiter_slot(const std::string& directory, unsigned slots);

/// One stepd at a time asks `alps` for the list, and the others read its answer. So the load on
/// ALPS does not depend on how many wait.
basil::ListSource shared_lists(basil::Clock& clock, std::string directory, basil::ListSource alps);

}  // namespace stepd_hooks
