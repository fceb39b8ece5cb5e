#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "select_cray/accounting/attempt.hpp"

namespace select_cray {

/// One file for each attempt. Writes happen on a thread of their own, so that a slow disk delays no
/// release; only the newest contents of a file are written.
class AttemptStore {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// `warn` may be called from that thread.
  AttemptStore(std::string directory, Warn warn)
      : directory_{std::move(directory)}, warn_{std::move(warn)} {}
  /// Writes what is still waiting.
  ~AttemptStore();
  AttemptStore(const AttemptStore&) = delete;
  AttemptStore& operator=(const AttemptStore&) = delete;

  /// A damaged file is renamed to NAME.damaged, with a warning.
  [[nodiscard]] std::vector<Attempt> load() const;
  void save(const Attempt& attempt) { submit(attempt, attempt); }
  void remove(const Attempt& attempt) { submit(attempt, std::nullopt); }

 private:
  void submit(const Attempt& attempt, std::optional<Attempt> contents);
  void work();

  std::string directory_;
  Warn warn_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::optional<Attempt>> waiting_;
  bool ending_ = false;
  std::thread thread_;
};

}  // namespace select_cray
