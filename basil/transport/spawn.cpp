#include "basil/transport/spawn.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>

#include <array>
#include <csignal>

namespace basil {
namespace {

// A daemon may have closed 0 to 2. Below 3, the child's dup2 calls would overwrite each other.
FileDescriptor above_standard_streams(int fd) {
  FileDescriptor original{fd};
  if (fd < 0 || fd > STDERR_FILENO) return original;
  return FileDescriptor{::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
}

bool make_pipe(FileDescriptor& ours, FileDescriptor& theirs) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  ours = FileDescriptor{ends[0]};
  theirs = above_standard_streams(ends[1]);
  return theirs && ::fcntl(ours.get(), F_SETFL, O_NONBLOCK) == 0;
}

int start(pid_t& pid, const std::vector<std::string>& command, std::array<int, 3> streams) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const auto& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int target = STDIN_FILENO;
  for (const int stream : streams) posix_spawn_file_actions_adddup2(&actions, stream, target++);
  posix_spawn_file_actions_addclosefrom_np(&actions, target);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  const int code =
      posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return code;
}

}  // namespace

Result<Spawned> spawn(const std::vector<std::string>& command, std::string_view input) {
  // A file in memory, not a pipe: writing it can neither block nor raise SIGPIPE in the daemon.
  const auto request = above_standard_streams(::memfd_create("request", MFD_CLOEXEC));
  Spawned child;
  FileDescriptor output;
  FileDescriptor errors;
  const bool ready = request && request.write_all(input) &&
                     ::lseek(request.get(), 0, SEEK_SET) == 0 && make_pipe(child.output, output) &&
                     make_pipe(child.errors, errors);
  const int code =
      ready ? start(child.pid, command, {request.get(), output.get(), errors.get()}) : errno;
  if (code == 0) return child;
  return failure(Error::Kind::NotSent,
                 fmt::format("cannot run {}: {}", command.front(), describe_errno(code)));
}

}  // namespace basil
