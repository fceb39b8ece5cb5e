#include "mock_alps/commands/aprun_options.hpp"

#include <algorithm>
#include <array>

#include "mock_alps/machine/basics.hpp"

namespace mock_alps {

const char* const kAprunUsage =
    "usage: aprun [-q] [-B | -n PES -N PES_PER_NODE -d CPUS_PER_PE -m MB_PER_PE] [-j THREADS]\n"
    "             [-L NIDS] [-e NAME=VALUE]... PROGRAM [ARGUMENT]... [: OPTIONS PROGRAM ...]...\n";

namespace {

// Options about placement within a node, and the like, which the mock accepts and ignores.
constexpr std::array kIgnoredFlags{"-b", "-T", "-ss", "-C"};
constexpr std::array kIgnoredWithValue{"-cc", "-cp", "-sl", "-sn", "-S", "-F",
                                       "-t",  "-a",  "-r",  "-R",  "-p", "-D"};

std::uint32_t count_of(const std::string& option, const std::string& value) {
  const auto number = to_number<std::uint32_t>(value);
  if (!number || (*number == 0 && option != "-j"))
    throw Refusal{option + " needs a number above 0, not '" + value + "'"};
  return *number;
}

// Megabytes unless followed by K, M or G. A final h or hs asks for huge pages.
std::uint32_t megabytes_of(const std::string& value) {
  const auto digits = std::min(value.find_first_not_of("0123456789"), value.size());
  const std::uint64_t number = count_of("-m", value.substr(0, digits));
  auto unit = value.substr(digits);
  std::ranges::transform(unit, unit.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  if (unit.ends_with("hs")) unit.pop_back();
  if (unit.ends_with('h')) unit.pop_back();
  if (unit == "k") return static_cast<std::uint32_t>((number + 1023) / 1024);
  if (unit == "g")
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(number * 1024, UINT32_MAX));
  if (unit.empty() || unit == "m") return static_cast<std::uint32_t>(number);
  throw Refusal{"-m needs a size such as 500, 500M or 2G, not '" + value + "'"};
}

void set_option(Program& program, const std::string& option, const std::string& value) {
  switch (option[1]) {
    case 'n':
      program.width = count_of(option, value);
      break;
    case 'N':
      program.per_node = count_of(option, value);
      break;
    case 'd':
      program.depth = count_of(option, value);
      break;
    case 'j':
      program.threads_per_unit = count_of(option, value);
      break;
    case 'm':
      program.memory_mb = megabytes_of(value);
      break;
    case 'L':
      program.nids = value;
      break;
    default:
      if (value.find('=') == std::string::npos)
        throw Refusal{"-e needs NAME=VALUE, not '" + value + "'"};
      program.environment.push_back(value);
  }
}

}  // namespace

AprunOptions read_aprun_options(const std::vector<std::string>& arguments) {
  AprunOptions options;
  options.programs.emplace_back();
  bool shaped = false;
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const auto& word = arguments[at];
    auto& program = options.programs.back();
    // An option's value may be attached to it or follow it.
    const auto value_after = [&](std::size_t length) {
      if (word.size() > length) return word.substr(length);
      return ++at < arguments.size() ? arguments[at] : throw Refusal{word + " needs a value"};
    };
    const auto* const ignored = std::ranges::find_if(
        kIgnoredWithValue, [&](const char* name) { return word.starts_with(name); });
    if (word == ":") {
      options.programs.emplace_back();
    } else if (!program.command.empty() || !word.starts_with('-')) {
      program.command.push_back(word);
    } else if (word == "-B") {
      options.as_reserved = true;
    } else if (word == "-q" || word == "--quiet") {
      options.quiet = true;
    } else if (word.size() > 1 &&
               std::string_view{"nNdjmLe"}.find(word[1]) != std::string_view::npos) {
      shaped = shaped || std::string_view{"nNdm"}.find(word[1]) != std::string_view::npos;
      set_option(program, word.substr(0, 2), value_after(2));
    } else if (ignored != kIgnoredWithValue.end()) {
      value_after(std::string_view{*ignored}.size());
    } else if (word != "--" && std::ranges::count(kIgnoredFlags, word) == 0) {
      throw Refusal{"unknown option " + word};
    }
  }
  if (std::ranges::any_of(options.programs,
                          [](const Program& program) { return program.command.empty(); })) {
    throw Refusal{"no program is named; see aprun --help"};
  }
  if (options.as_reserved && (shaped || options.programs.size() > 1)) {
    throw Refusal{"-B cannot be combined with -n, -N, -d, -m or MPMD"};
  }
  return options;
}

}  // namespace mock_alps
