// What is known of one run of one job. No I/O. Times are Unix seconds.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "basil/protocol/messages.hpp"

namespace select_cray {

struct EnergySample {
  double time = 0;
  std::uint64_t counter = 0;
};
using EnergySamples = std::map<std::uint32_t, EnergySample>;

/// Totals only ever grow. `measured` is the part of the job's time that `joules` accounts for.
struct NodeEnergy {
  std::uint32_t nid = 0;
  double joules = 0;
  double measured = 0;
  double sampled_at = 0;  ///< 0 before the first sample.
  std::uint64_t counter = 0;
  double first_sampled_at = 0;
};

struct ProfileRow {
  double time = 0;
  std::vector<double> joules;
  std::vector<double> measured;
};

struct AprunRecord {
  std::uint64_t apid = 0;
  std::string command;
  std::uint32_t width = 0;
  std::int64_t first_seen = 0;
  std::int64_t last_seen = 0;
};

/// Bytes in the HDF5 file, from which the number of rows that fit under the cap follows.
namespace profile_size {
inline constexpr std::uint64_t kFixed = 20'000;
inline constexpr std::uint64_t kPerCell = 8 + 4 + 4;
inline constexpr std::uint64_t kPerAprun = 64;
}  // namespace profile_size

struct Profile {
  bool with_energy = false;
  std::uint64_t max_bytes = 0;
  std::vector<ProfileRow> rows{};
  std::uint64_t samples = 0;  ///< All that were offered. Every `stride`th has a row.
  std::uint64_t stride = 1;
  std::vector<AprunRecord> apruns{};
  std::uint64_t apruns_dropped = 0;
  std::uint64_t newest_apid = 0;
};

struct Attempt {
  std::uint32_t job = 0;
  std::uint32_t number = 0;  ///< Slurm's restart count.
  std::string user;
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::uint32_t reservation = 0;
  std::uint64_t db_index = 0;  ///< This and the next are for its row in Slurm's accounting.
  std::string tres;
  double start = 0;
  double end = 0;  ///< 0 while it runs.
  double interval = 30;
  std::vector<NodeEnergy> nodes{};
  bool energy_owed = false;  ///< It is measured, and Slurm has not been given its total yet.
  std::optional<Profile> profile{};

  void add_samples(const EnergySamples& samples);
  void add_apruns(const basil::Reservation& listed, std::int64_t now);
  /// Makes the profile's last row the totals.
  void close_profile();

  /// It has ended, and every node has a sample from after that.
  [[nodiscard]] bool is_sampled_to_its_end() const;
  /// Nothing if no node was measured at all.
  [[nodiscard]] std::optional<std::uint64_t> joules() const;
  /// Node-seconds that joules() leaves out. The wait for a first sample is not counted if short.
  [[nodiscard]] double unmeasured() const;

 private:
  void add_row(bool is_last);
};

/// JSON with a version. See docs/accounting.md.
std::string write_attempt(const Attempt& attempt);
/// Throws if the text is damaged or of a later version.
Attempt read_attempt(const std::string& text);

}  // namespace select_cray
