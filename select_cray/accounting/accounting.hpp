#pragma once

#include <set>

#include "basil/client/client.hpp"
#include "basil/config/settings.hpp"
#include "basil/transport/event_loop.hpp"
#include "select_cray/accounting/attempt_store.hpp"
#include "select_cray/core/types.hpp"

namespace select_cray {

struct AccountingOptions {
  std::string state_directory;
  std::string profile_writer;
  /// Gives Slurm an ended attempt's energy. False if it is too early, and must be tried again.
  std::function<bool(const Attempt&)> record_energy{};
};

/// Jobs' energy and profiles. It only watches: no job and no release ever waits for it.
class Accounting {
 public:
  Accounting(basil::EventLoop& loop, basil::Client& client, Logger log,
             const basil::Settings& settings, AccountingOptions options);

  /// `asked` is the job's --profile, if it had one. Does nothing for an attempt that is known.
  void begin(Attempt attempt, std::optional<basil::ProfileSeries> asked);
  /// The series that such a job will not get, by name and joined by commas.
  [[nodiscard]] std::string unprofiled(std::optional<basil::ProfileSeries> asked) const;
  void end(JobId job, double when);
  /// After a restart: ends the attempts whose jobs Slurm no longer has on nodes.
  void end_all_but(const std::set<JobId>& jobs);

 private:
  struct Entry {
    Attempt attempt;
    TimePoint write_at{};
    bool write_failed = false;
  };
  using Key = std::pair<std::uint32_t, std::uint32_t>;

  void tick();
  void soon();
  void sample_energy();
  void list_apruns();
  /// True when nothing more is owed for it.
  bool settle(Entry& entry);
  void write_profile(Entry& entry);
  void warn(const Attempt& attempt, const std::string& message);

  basil::EventLoop& loop_;
  basil::Client& client_;
  Logger log_;
  const basil::Settings& settings_;
  AccountingOptions options_;
  AttemptStore store_;
  std::unique_ptr<basil::Transport> capmc_;
  std::map<Key, Entry> entries_;
  basil::Alarm alarm_{loop_};
  TimePoint started_at_ = loop_.now();
  TimePoint next_tick_ = kNever;
  TimePoint next_full_sample_{};
  TimePoint next_sample_{};
  TimePoint next_list_{};
  bool sampling_ = false;
  bool listing_ = false;
  bool capmc_fails_ = false;
  std::size_t writers_ = 0;
};

}  // namespace select_cray
