#pragma once

#include "select_cray/srun/options.hpp"

namespace select_cray::srun {

/// srun inside a job: waits for free nodes, and becomes an aprun of `task_program`, which is the
/// path of cray-task. `name_nodes` writes names as a Slurm host list. Throws what went wrong.
[[noreturn]] void run_step(const Request& request, std::span<const JobNode> job,
                           const std::string& task_program,
                           std::string (*name_nodes)(const std::vector<std::string>&));

}  // namespace select_cray::srun
