#include "basil/transport/spawn.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <array>
#include <cstdlib>

#include "basil/transport/process.hpp"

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

// A file in memory, not a pipe: writing it can neither block nor raise SIGPIPE in the daemon.
int file_in_memory() {
#ifdef MFD_CLOEXEC
  return ::memfd_create("request", MFD_CLOEXEC);
#else
  std::string path = "/dev/shm/basil-request-XXXXXX";
  const int fd = ::mkostemp(path.data(), O_CLOEXEC);
  if (fd >= 0) ::unlink(path.c_str());
  return fd;
#endif
}

}  // namespace

Result<Spawned> spawn(const std::vector<std::string>& command, std::string_view input) {
  const auto request = above_standard_streams(file_in_memory());
  Spawned child;
  FileDescriptor output;
  FileDescriptor errors;
  const bool ready = request && request.write_all(input) &&
                     ::lseek(request.get(), 0, SEEK_SET) == 0 && make_pipe(child.output, output) &&
                     make_pipe(child.errors, errors);
  const int code = ready ? start_process({.command = command,
                                          .streams = {request.get(), output.get(), errors.get()},
                                          .group = Launch::Group::Own,
                                          .closes_other_files = true},
                                         child.pid)
                         : errno;
  if (code == 0) return child;
  return failure(Error::Kind::NotSent,
                 fmt::format("cannot run {}: {}", command.front(), describe_errno(code)));
}

}  // namespace basil
