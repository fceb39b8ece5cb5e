// Slurm has no hook for a warning signal, for a submission, or for a pending job's reason. So the
// runtime's thread looks through the jobs every second.
#pragma once

#include "select_cray/runtime/gate.hpp"

namespace select_cray {

/// Takes the write locks only if some job needs a change.
void sweep(SlurmPort& slurm, Gate& gate);

/// Jobs may start again, so none waits for the reason that sweep() gave it. The caller holds the
/// write locks.
void clear_reasons_for_closure();

}  // namespace select_cray
