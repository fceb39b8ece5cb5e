#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "basil/cli/terminal.hpp"

namespace basil::cli {

/// Parses a command line that needs one subcommand. Gives an exit status if there is no more to do.
inline std::optional<int> parse_arguments(CLI::App& app, int argc, char** argv) {
  app.require_subcommand(1);
  app.footer("Exit status: 0 done, 1 failed, 2 wrong usage or configuration.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    // CLI11 would only say that a subcommand is required.
    if (error.get_exit_code() != 0 && app.get_subcommands().empty() && app.remaining_size() > 0) {
      throw Exit{kWrongUsage,
                 "unknown command or option '" + app.remaining().front() + "'; see --help"};
    }
    return app.exit(error) == 0 ? kDone : kWrongUsage;
  }
  return std::nullopt;
}

}  // namespace basil::cli
