// What basilctl and salps share in talking to a person.
#pragma once

#include <chrono>
#include <stdexcept>
#include <string>
#include <vector>

#include "basil/config/settings.hpp"
#include "basil/protocol/error.hpp"

namespace basil::cli {

inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;
inline constexpr int kWrongUsage = 2;

/// Ends the command with a message and an exit status.
struct Exit : std::runtime_error {
  Exit(int exit_status, const std::string& message) : runtime_error{message}, status{exit_status} {}
  int status;
};

template <class T>
T value_or_exit(Result<T> result) {
  if (!result) {
    const auto& error = result.error();
    throw Exit{error.kind == Error::Kind::Invalid ? kWrongUsage : kFailed, error.describe()};
  }
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

/// "program: message" on stderr.
void complain(const std::string& message);

/// Runs a command's main function, and turns an exception or a failed write into its status.
int run_main(int (*main)(int, char**), int argc, char** argv) noexcept;

/// The named file, or else the optional one beside slurm.conf.
Settings load_settings(const std::string& conf_path, bool show_notices = false);

/// Empty if there is no such program.
std::string find_on_path(const std::string& name);

/// Left at its default, apbasil is the one that the user's shell would run.
void prefer_apbasil_on_path(Settings& settings);

using Row = std::vector<std::string>;

/// Aligned columns under a heading row. Cells are made printable, and empty ones show as "-".
std::string format_table(std::vector<Row> rows);

/// A line on stderr that rewrites itself. It shows only on a terminal.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  void show(const std::string& text);
  void clear() noexcept;

 private:
  bool shown_ = false;
};

}  // namespace basil::cli
