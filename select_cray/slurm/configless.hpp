#pragma once

#include <string>

namespace select_cray {

/// With SlurmctldParameters=enable_configless, makes slurmctld send slurmd this file and those that
/// it includes from its own directory. Call it while Slurm reads its configuration.
void hand_out_with_slurm_conf(const std::string& cray_conf);

}  // namespace select_cray
