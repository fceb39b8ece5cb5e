// A stand-in for libjob.so, the library of Cray's job service. Each function fails with -1.
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <thread>
#include <vector>

#include "mock_alps/commands/containers.hpp"

namespace {

using namespace mock_alps;

// A container ends with its last process, and is then unknown.
std::vector<pid_t> members_of(std::uint64_t id) {
  std::vector<pid_t> members;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc", ignored}) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (pid > 0 && id != kNoContainer && container_of(pid) == id) members.push_back(pid);
  }
  errno = ENODATA;
  return members;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

std::uint64_t job_create(std::uint64_t /*wanted*/, uid_t /*owner*/, int /*options*/) {
  return enter_new_container();
}

std::uint64_t job_getjid(pid_t process) { return container_of(process); }

std::uint64_t job_attachpid(pid_t process, std::uint64_t id) {
  return !members_of(id).empty() && move_to_container(process, id) ? id : kNoContainer;
}

std::uint64_t job_detachpid(pid_t process) {
  const auto id = container_of(process);
  return id != kNoContainer && move_to_container(process, kNoContainer) ? id : kNoContainer;
}

int job_killjid(std::uint64_t id, int signal) {
  const auto members = members_of(id);
  for (const pid_t member : members) ::kill(member, signal);
  return members.empty() ? -1 : 0;
}

std::uint64_t job_waitjid(std::uint64_t id, int* status, int /*options*/) {
  if (members_of(id).empty()) return kNoContainer;
  while (!members_of(id).empty()) std::this_thread::sleep_for(std::chrono::milliseconds{50});
  if (status != nullptr) *status = 0;
  return id;
}
}
#pragma GCC visibility pop
