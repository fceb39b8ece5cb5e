#include "select_cray/setup/sessions.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <filesystem>

#include "basil/protocol/text.hpp"

namespace select_cray {
namespace {

bool is_this_host(const std::string& host) {
  std::array<char, HOST_NAME_MAX + 1> own{};
  ::gethostname(own.data(), own.size() - 1);
  const auto name = basil::split(host, '.').front();
  return name == "localhost" || name == basil::split(own.data(), '.').front();
}

}  // namespace

bool is_foreign_session(std::uint32_t uid, basil::PaggId session, const std::string& host) {
  if (session.value() == 0 || session.value() > INT_MAX) return true;
  // Under the mount option hidepid, /proc shows nobody else's processes, not even the first.
  if (uid == 0 || !is_this_host(host) || ::access("/proc/1/stat", R_OK) != 0) return false;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc", ignored}) {
    const auto pid = basil::parse_number<pid_t>(entry.path().filename().native());
    struct stat owner{};
    if (pid && ::getsid(*pid) == static_cast<pid_t>(session.value()) &&
        ::stat(entry.path().c_str(), &owner) == 0 && owner.st_uid == uid) {
      return false;
    }
  }
  return true;
}

}  // namespace select_cray
