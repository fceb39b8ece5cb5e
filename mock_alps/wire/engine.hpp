#pragma once

#include <array>

#include "mock_alps/machine/basics.hpp"

namespace mock_alps {

/// An ALPS release, and what it means for the shape of replies.
class Engine {
 public:
  static constexpr const char* kDefault = "5.2.4";

  explicit Engine(const std::string& version = kDefault) : version_{version} {
    const auto parts = fields_of(version, '.');
    for (std::size_t index = 0; index < parts.size(); ++index) {
      const auto number = to_number<unsigned>(parts[index]);
      if (!number || index >= release_.size() || (index == 0 && *number == 0)) {
        throw UsageError{"'" + version + "' is not an engine version such as 5.2.4"};
      }
      release_.at(index) = *number;
    }
    // Slurm 17.11 reads three numbers.
    for (auto count = parts.size(); count < release_.size(); ++count) version_ += ".0";
  }

  [[nodiscard]] const std::string& version() const { return version_; }
  /// The x of the newest BASIL 1.x.
  [[nodiscard]] int newest_protocol() const {
    if (before(4, 0)) return 1;
    if (before(5, 1)) return 2;
    if (before(5, 2)) return 3;
    return before(5, 2, 3) ? 4 : 7;
  }
  [[nodiscard]] bool speaks_early_1_1() const { return before(1, 3); }
  [[nodiscard]] bool lists_protocols() const { return !before(3, 1); }
  [[nodiscard]] bool puts_memory_under_node() const { return !before(5, 2) && before(5, 2, 3); }

 private:
  [[nodiscard]] bool before(unsigned major, unsigned minor, unsigned micro = 0) const {
    return release_ < std::array{major, minor, micro};
  }

  std::string version_;
  std::array<unsigned, 3> release_{};
};

/// The form that one reply takes.
struct Form {
  Form(int protocol_minor, const Engine& engine)
      : minor{protocol_minor},
        late{minor > 1 || (minor == 1 && !engine.speaks_early_1_1())},
        memory_under_node{minor == 3 && engine.puts_memory_under_node()} {}

  int minor;
  bool late;  ///< Late 1.1 or newer.
  bool memory_under_node;
};

}  // namespace mock_alps
