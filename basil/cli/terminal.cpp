#include "basil/cli/terminal.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "basil/config/cray_conf.hpp"
#include "basil/protocol/text.hpp"
#include "basil/transport/file_descriptor.hpp"

namespace basil::cli {

void complain(const std::string& message) {
  std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, message.c_str());
}

int run_main(int (*main)(int, char**), int argc, char** argv) noexcept {
  try {
    const int status = main(argc, argv);
    if (std::fflush(stdout) != 0) throw Exit{kFailed, "cannot write output: " + describe_errno()};
    return status;
  } catch (const Exit& exit) {
    complain(exit.what());
    return exit.status;
  } catch (const std::exception& error) {
    complain(error.what());
    return kFailed;
  }
}

Settings load_settings(const std::string& conf_path, bool show_notices) {
  auto conf = conf_path.empty() ? read_optional_cray_conf(beside_slurm_conf("cray.conf"))
                                : read_cray_conf(conf_path);
  if (!conf.errors.empty())
    throw Exit{kWrongUsage, fmt::format("{}", fmt::join(conf.errors, "\n"))};
  if (show_notices) {
    for (const auto& notice : conf.notices) complain(notice);
  }
  return std::move(conf.settings);
}

std::string find_on_path(const std::string& name) {
  const char* const path = std::getenv("PATH");
  for (const auto directory : split(path != nullptr ? path : "", ':')) {
    auto candidate = fmt::format("{}/{}", directory, name);
    if (!directory.empty() && ::access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return {};
}

void prefer_apbasil_on_path(Settings& settings) {
  if (settings.apbasil != Settings{}.apbasil) return;
  if (auto found = find_on_path("apbasil"); !found.empty()) settings.apbasil = std::move(found);
}

std::string format_table(std::vector<Row> rows) {
  std::vector<std::size_t> widths;
  for (auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = row[column].empty() ? "-" : printable(row[column], 2000);
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string table;
  for (const auto& row : rows) {
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      table += fmt::format("{:{}}  ", row[column], widths[column]);
    }
    table += row.back() + '\n';
  }
  return table;
}

void ProgressLine::show(const std::string& text) {
  if (::isatty(STDERR_FILENO) == 0) return;
  std::fprintf(stderr, "\r%s\x1b[K", text.c_str());
  shown_ = true;
}

void ProgressLine::clear() noexcept {
  if (std::exchange(shown_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace basil::cli
