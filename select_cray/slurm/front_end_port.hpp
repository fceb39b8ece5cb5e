#pragma once

#include "select_cray/slurm/slurmctld_port.hpp"

namespace select_cray {

/// For a Slurm 24.11 that was configured with --enable-front-end. Slurm itself sends a job's
/// messages to its front end. This closes the gaps of that mode that would strand a node or end a
/// job, and each has a story in tests/slurm.
std::unique_ptr<SlurmctldPort> make_front_end_port();

}  // namespace select_cray
