// What becomes of each of srun's options under ALPS. Pure.
#pragma once

#include <span>

#include "select_cray/shape/step_shape.hpp"

namespace select_cray::srun {

/// One option that is set, under its long name.
struct Option {
  std::string name;
  std::string value;
  bool inherited = false;  ///< From the environment, and not from the command line.
};

/// An srun command, as Slurm has parsed it.
struct Request {
  std::vector<Option> options;
  StepShape shape;
  std::vector<std::string> command;
  std::optional<std::string> multi_prog;  ///< The file's text. `command` then has only arguments.
  std::uint32_t time_limit_minutes = 0;

  [[nodiscard]] const Option* find(std::string_view name) const;
  [[nodiscard]] std::string value_of(std::string_view name) const;
};

struct AprunOptions {
  std::vector<std::string> for_application;
  std::vector<std::string> for_each_program;
};

/// aprun's options other than the placement. Refuses, by name, an option that would change the
/// result and has no equivalent.
basil::Result<AprunOptions> aprun_options(const Request& request);

/// salloc's options for an srun outside a job.
std::vector<std::string> salloc_options(const Request& request);

/// The tasks' environment: `environment` as --export filters it and adds to it.
std::vector<std::string> exported(std::span<const std::string> environment,
                                  std::string_view export_list);

}  // namespace select_cray::srun
