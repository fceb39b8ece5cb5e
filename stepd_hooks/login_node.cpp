#include "stepd_hooks/login_node.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <memory>

#include "basil/protocol/text.hpp"
#include "basil/transport/files.hpp"

namespace stepd_hooks {
namespace {

using namespace std::chrono_literals;
using basil::Duration;
using basil::Error;
using basil::Inventory;
using basil::Result;
using basil::TimePoint;

constexpr Duration kRecheck = 25ms;
constexpr Duration kSlowestRecheck = 400ms;

basil::FileDescriptor open_lock(const std::string& path) {
  return basil::FileDescriptor{
      ::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)};
}

bool try_lock(const basil::FileDescriptor& file) {
  return ::flock(file.get(), LOCK_EX | LOCK_NB) == 0;
}

// The file is a cache. One of another version, or from before a reboot, is simply not used.
//
//   ALPS-LIST 1 <boot id> <requested at> <valid until> <listed, refused or failed>
//   <reservation id> <time stamp or -> <batch id>
std::string header() {
  static const auto kBoot = basil::read_file("/proc/sys/kernel/random/boot_id", 100).value_or("-");
  return fmt::format("ALPS-LIST 1 {} ", basil::trim(kBoot));
}

std::string write_shared(const Result<Inventory>& list, TimePoint requested_at, TimePoint now) {
  // An ALPS that ignores the partial request is as bad as one that refuses it.
  const bool refused =
      list ? !list->has_reservations || !list->nodes.empty() : list.error().refused_for_good();
  const auto interval = refused
                            ? Duration{list && list->has_reservations ? 10min : 30s}
                            : basil::list_interval(list ? list->reservations.size() : 0, 1, true);
  const auto valid_until = std::max(requested_at + interval, now + 4 * kRecheck);
  auto text = fmt::format("{}{} {} {}\n", header(), requested_at.time_since_epoch().count(),
                          valid_until.time_since_epoch().count(),
                          refused ? "refused"
                          : list  ? "listed"
                                  : "failed");
  if (!list || refused) return text;
  for (const auto& reservation : list->reservations) {
    text += fmt::format("{} {} {}\n", reservation.id.value(),
                        reservation.time_stamp ? std::to_string(*reservation.time_stamp) : "-",
                        basil::printable(reservation.batch_id));
  }
  return text;
}

Result<Inventory> read_list(std::string_view outcome, std::string_view body) {
  if (outcome == "refused")
    return basil::failure(Error::Kind::Refused, "ALPS gives no partial inventory");
  const auto unusable = [] {
    return basil::failure(Error::Kind::BadReply, "the last shared list failed");
  };
  if (outcome != "listed") return unusable();
  Inventory list;
  list.has_reservations = true;
  for (const auto line : basil::split(body, '\n')) {
    if (line.empty()) continue;
    const auto first = line.find(' ');
    const auto second = line.find(' ', first + 1);
    const auto id = basil::parse_number<std::uint32_t>(line.substr(0, first));
    if (!id || second == std::string_view::npos) return unusable();
    auto& reservation = list.reservations.emplace_back();
    reservation.id = basil::ReservationId{*id};
    reservation.time_stamp = basil::parse_number<std::int64_t>(line.substr(first, second - first));
    reservation.batch_id = line.substr(second + 1);
  }
  return list;
}

class SharedLists : public std::enable_shared_from_this<SharedLists> {
 public:
  SharedLists(basil::Clock& clock, std::string directory, basil::ListSource alps)
      : clock_{clock}, path_{std::move(directory) + "/list"}, alps_{std::move(alps)} {}

  void fetch(const basil::ListHandler& done, Duration pause) {
    if (take_shared(done)) return;
    auto lock = std::make_shared<basil::FileDescriptor>(open_lock(path_ + ".lock"));
    // Without the directory we can still ask for ourselves. The pause grows, so that a slow list
    // does not set all its readers off at one moment.
    if (*lock && !try_lock(*lock))
      return fetch_at(clock_.now() + pause, done, std::min(2 * pause, kSlowestRecheck));
    if (take_shared(done)) return;
    alps_([self = shared_from_this(), lock, done](const Result<Inventory>& list,
                                                  TimePoint requested_at) {
      // If this fails, the others ask for themselves.
      std::ignore = basil::replace_file(self->path_,
                                        write_shared(list, requested_at, self->clock_.now()), 0600);
      *lock = basil::FileDescriptor{};
      self->last_used_ = requested_at;
      done(list, requested_at);
    });
  }

  void fetch_at(TimePoint when, const basil::ListHandler& done, Duration pause = kRecheck) {
    clock_.call_at(when, [self = shared_from_this(), done, pause] { self->fetch(done, pause); });
  }

 private:
  // True if a list that is still valid has settled what to do.
  bool take_shared(const basil::ListHandler& done) {
    const auto text = basil::read_file(path_, std::size_t{64} << 20).value_or("");
    const auto line_end = text.find('\n');
    if (!text.starts_with(header()) || line_end == std::string::npos) return false;
    const auto words =
        basil::split(std::string_view{text}.substr(0, line_end).substr(header().size()), ' ');
    if (words.size() != 3) return false;
    const auto time_in = [](std::string_view word) {
      return TimePoint{Duration{basil::parse_number<Duration::rep>(word).value_or(0)}};
    };
    const auto requested_at = time_in(words[0]);
    const auto valid_until = time_in(words[1]);
    if (clock_.now() >= valid_until) return false;

    if (requested_at == last_used_ && words[2] != "refused") {
      fetch_at(valid_until, done);
    } else {
      last_used_ = requested_at;
      done(read_list(words[2], std::string_view{text}.substr(line_end + 1)), requested_at);
    }
    return true;
  }

  basil::Clock& clock_;
  std::string path_;
  basil::ListSource alps_;
  TimePoint last_used_{};
};

}  // namespace

std::optional<WaiterSlot> take_waiter_slot(const std::string& directory, unsigned slots) {
  for (unsigned index = 0; index < slots; ++index) {
    auto lock = open_lock(fmt::format("{}/waiter.{}", directory, index));
    if (lock && try_lock(lock)) return WaiterSlot{std::move(lock), index};
  }
  return std::nullopt;
}

basil::ListSource shared_lists(basil::Clock& clock, std::string directory, basil::ListSource alps) {
  return
      [&clock, lists = std::make_shared<SharedLists>(clock, std::move(directory), std::move(alps))](
          const basil::ListHandler& done) { lists->fetch_at(clock.now(), done); };
}

}  // namespace stepd_hooks
