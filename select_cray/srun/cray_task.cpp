// cray-task: what aprun starts for each task of an srun. It gives the task what Slurm's own step
// daemon would (its rank, its files, its line of a --multi-prog file), and then becomes the task.
#include <array>
#include <climits>
#include <cstdio>

#include "basil/protocol/text.hpp"
#include "select_cray/srun/exec.hpp"
#include "select_cray/srun/task_setup.hpp"

namespace select_cray::srun {
namespace {

std::optional<std::string> take_variable(const char* name) {
  if (variable(name) == nullptr) return std::nullopt;
  auto text = text_of_variable(name);
  ::unsetenv(name);
  return text;
}

std::string short_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  const std::string full = name.data();
  return full.substr(0, full.find('.'));
}

[[noreturn]] void become_task(std::vector<std::string> command) {
  const auto rank = basil::parse_number<std::uint32_t>(text_of_variable("ALPS_APP_PE"));
  const auto place =
      rank ? place_of(*rank, text_of_variable("SLURM_STEP_TASKS_PER_NODE")) : std::nullopt;
  if (!place) throw std::runtime_error{"only srun can start this program, through aprun"};
  set_variable("SLURM_PROCID", std::to_string(*rank));
  set_variable("SLURM_LOCALID", std::to_string(place->local_rank));
  set_variable("SLURM_NODEID", std::to_string(place->node));
  set_variable("SLURM_TASK_PID", std::to_string(::getpid()));
  set_variable("SLURMD_NODENAME", short_host_name());

  const auto parts = with_task(job_name_parts(variable), *rank, place->node, short_host_name(),
                               text_of_variable("ALPS_APP_ID"));
  // Tasks may share a file, so srun has emptied it and each of them appends.
  constexpr int kAppend = O_WRONLY | O_CREAT | O_APPEND;
  for (const auto& [name, stream, flags] : {std::tuple{kInputVariable, STDIN_FILENO, O_RDONLY},
                                            {kOutputVariable, STDOUT_FILENO, kAppend},
                                            {kErrorVariable, STDERR_FILENO, kAppend}}) {
    if (const auto pattern = take_variable(name))
      redirect(stream, file_name(*pattern, parts).value_or(*pattern), flags);
  }

  if (const auto multi_prog = take_variable(kMultiProgVariable)) {
    const auto own = command_for(*rank, *multi_prog);
    if (own.empty())
      throw std::runtime_error{"the --multi-prog file has no line for task " +
                               std::to_string(*rank)};
    command.insert(command.begin(), own.begin(), own.end());
  }
  if (command.empty()) throw std::runtime_error{"no program is named"};
  exec(std::move(command));
}

}  // namespace
}  // namespace select_cray::srun

int main(int argc, char** argv) {
  try {
    select_cray::srun::become_task({argv + 1, argv + argc});
  } catch (const std::system_error& error) {
    std::fprintf(stderr, "srun: error: %s\n", error.what());
    return error.code().value();  // As a task of Slurm's own does.
  } catch (const std::exception& error) {
    std::fprintf(stderr, "srun: error: %s\n", error.what());
    return 1;
  }
}
