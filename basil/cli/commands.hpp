#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace basil::cli {

/// basilctl's command line, as text where the parser's own conversion would be too lax.
struct Options {
  std::string conf;
  std::string apbasil;
  std::string protocol;
  bool json = false;
  std::string file;
  std::size_t entry = 0;

  std::vector<std::string> ids;
  std::string pagg;
  bool wait = false;
  std::optional<double> timeout;
  bool reservations_only = false;
  std::string direction;

  std::string user;
  std::string batch_id;
  std::string account;
  std::vector<std::pair<std::string, std::string>> shape;  ///< The first part: key and value.
  std::vector<std::string> parts;
};

int run_command(const std::string& name, const Options& options);

}  // namespace basil::cli
