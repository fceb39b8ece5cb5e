// usage: simulate [--seeds COUNT] [--from FIRST] | --seed ONE
#include <fmt/core.h>

#include <span>

#include "tests/simulation/world.hpp"

namespace {

int run(std::span<char*> arguments) {
  std::uint64_t first = 1;
  std::uint64_t count = 1000;
  bool verbose = false;
  for (std::size_t index = 1; index < arguments.size(); index += 2) {
    const std::string_view option = arguments[index];
    if (index + 1 == arguments.size() ||
        (option != "--seeds" && option != "--from" && option != "--seed")) {
      throw std::invalid_argument{"usage: simulate [--seeds COUNT] [--from FIRST] | --seed ONE"};
    }
    (option == "--seeds" ? count : first) = std::stoull(arguments[index + 1]);
    verbose = verbose || option == "--seed";
  }

  simulation::Tally total;
  std::uint64_t failures = 0;
  for (auto seed = first; seed < first + (verbose ? 1 : count); ++seed) {
    try {
      const auto tally = simulation::simulate(seed, verbose);
      total = {total.scripts + tally.scripts, total.crashes + tally.crashes,
               total.calls + tally.calls, total.unknowable + tally.unknowable};
    } catch (const std::exception& error) {
      if (++failures <= 10)
        fmt::print("seed {0}: {1}; replay it with: simulate --seed {0}\n", seed, error.what());
    }
  }
  fmt::print(
      "{} of {} seeds failed; {} scripts, {} controller deaths, {} ALPS calls, {} unknowable "
      "races\n",
      failures, verbose ? 1 : count, total.scripts, total.crashes, total.calls, total.unknowable);
  return failures == 0 && total.scripts > 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run({argv, static_cast<std::size_t>(argc)});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
