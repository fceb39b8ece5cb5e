#include "select_cray/accounting/attempt_store.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>

#include "basil/protocol/text.hpp"
#include "basil/transport/files.hpp"

namespace select_cray {

namespace fs = std::filesystem;

AttemptStore::~AttemptStore() {
  {
    const std::lock_guard lock{mutex_};
    ending_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

std::vector<Attempt> AttemptStore::load() const {
  std::vector<Attempt> attempts;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator{directory_, ignored}) {
    const auto path = entry.path().string();
    if (!path.ends_with(".json")) continue;
    try {
      const auto text = basil::read_file(path, std::size_t{1} << 30);
      if (!text) throw std::runtime_error{text.error().text};
      attempts.push_back(read_attempt(*text));
    } catch (const std::exception& error) {
      fs::rename(path, path + ".damaged", ignored);
      warn_(fmt::format("{0} is unusable, and is set aside as {0}.damaged: {1}", path,
                        basil::printable(error.what())));
    }
  }
  return attempts;
}

void AttemptStore::submit(const Attempt& attempt, std::optional<Attempt> contents) {
  const std::lock_guard lock{mutex_};
  waiting_[fmt::format("{}/{}.{}.json", directory_, attempt.job, attempt.number)] =
      std::move(contents);
  if (!thread_.joinable()) thread_ = std::thread{[this] { work(); }};
  changed_.notify_one();
}

void AttemptStore::work() {
  bool failing = false;
  for (std::unique_lock lock{mutex_};; lock.lock()) {
    changed_.wait(lock, [this] { return ending_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const auto batch = std::exchange(waiting_, {});
    lock.unlock();

    ::mkdir(directory_.c_str(), 0700);
    for (const auto& [path, attempt] : batch) {
      try {
        basil::Result<void> written;
        if (attempt)
          written = basil::replace_file(path, write_attempt(*attempt), 0600,
                                        basil::Durability::SurvivesPowerLoss);
        if (!attempt) fs::remove(path);
        if (!written) throw std::runtime_error{written.error().text};
        failing = false;
      } catch (const std::exception& error) {
        if (!std::exchange(failing, true)) warn_(error.what());
      }
    }
  }
}

}  // namespace select_cray
