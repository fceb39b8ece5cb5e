#include "basil/config/cray_conf.hpp"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  // Whatever is included has the same text, so no real file is read.
  const auto conf = basil::read_cray_conf(
      "/cray.conf", [&](const std::string&) { return std::string{data, size}; });
  if (conf.settings.max_concurrent_calls == 0) std::abort();
  // An error goes into slurmctld's log and into jobs' reasons, as one line.
  for (const auto& error : conf.errors) {
    if (error.find_first_of("\n\r\x1b") != std::string::npos) std::abort();
  }
  basil::show(conf.settings);
  return 0;
}
