#pragma once

#include "select_cray/slurm/slurmctld_port.hpp"

namespace select_cray {

/// For a Slurm without front-end mode. Login nodes are ordinary nodes with the feature "aprun", and
/// compute nodes have no slurmd.
std::unique_ptr<SlurmctldPort> make_login_node_port();

}  // namespace select_cray
