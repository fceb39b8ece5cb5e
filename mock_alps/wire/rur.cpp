#include "mock_alps/wire/rur.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

namespace mock_alps {
namespace {

std::string on_one_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return text;
}

std::string local_time(std::int64_t unix_time) {
  const std::time_t seconds = unix_time;
  std::tm local{};
  ::localtime_r(&seconds, &local);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S%Z", &local)};
}

}  // namespace

std::string rur_records(const Machine& machine, const Application& application,
                        const Reservation& reservation, RurSpelling spelling) {
  const auto& usage = application.usage;
  const auto joules =
      std::llround(machine.joules_of(application.shares) - application.joules_before);
  std::string taskstats;
  std::string energy;
  if (spelling == RurSpelling::Lists) {
    taskstats = fmt::format("['utime', {}, 'stime', {}, 'max_rss', {}, 'exitcode:signal', ['{}']]",
                            usage.user_us, usage.system_us, usage.max_rss_kb,
                            fmt::join(usage.endings, "', '"));
    energy = fmt::format("['energy_used', {}]", joules);
  } else {
    taskstats = fmt::format(
        R"({{"utime": {}, "stime": {}, "max_rss": {}, "exitcode:signal": ["{}"]}})", usage.user_us,
        usage.system_us, usage.max_rss_kb, fmt::join(usage.endings, R"(", ")"));
    energy = fmt::format(R"({{"nodes_throttled": 0, "energy_used": {}, "nodes": {}}})", joules,
                         application.shares.size());
  }
  const auto opening = fmt::format(
      "uid: {}, apid: {}, jobid: {}, cmdname: {}, plugin:", application.owner.uid, application.apid,
      reservation.placeholder == 0 ? "0" : on_one_line(reservation.batch_id),
      on_one_line(application.programs.front().command));
  return fmt::format("{0}taskstats {1}\n{0}energy {2}\n{0}timestamp APP_START {3} APP_STOP {4}\n",
                     opening, taskstats, energy, local_time(application.started),
                     local_time(machine.unix_now()));
}

}  // namespace mock_alps
