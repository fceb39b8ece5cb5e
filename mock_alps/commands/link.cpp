#include "mock_alps/commands/link.hpp"

#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>

#include "mock_alps/machine/basics.hpp"

namespace mock_alps {
namespace {

std::string socket_path() {
  // Not argv[0], which is a bare name when the shell found us on PATH.
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how getauxval returns a string.
  std::string run_as = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  for (int links = 0; links < 8; ++links) {
    const auto directory = run_as.substr(0, run_as.rfind('/') + 1);
    if (::access((directory + kSocketName).c_str(), F_OK) == 0) return directory + kSocketName;
    std::array<char, 4096> target{};
    if (::readlink(run_as.c_str(), target.data(), target.size() - 1) < 0) break;
    run_as = (target[0] == '/' ? "" : directory) + target.data();
  }
  if (const char* const path = std::getenv(kSocketVariable)) return path;
  throw std::runtime_error{
      "no mock ALPS is running here; start one with: mock-alps run -- COMMAND"};
}

void write_fully(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR)
      throw std::system_error{errno, std::generic_category(), "cannot write"};
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
  }
}

}  // namespace

Link::Link(const std::vector<std::string>& command)
    : socket_{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)} {
  const auto path = socket_path();
  sockaddr_un address{AF_UNIX, {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  if (::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::system_error{errno, std::generic_category(),
                            "cannot reach the mock ALPS at " + path};
  }
  std::string words;
  for (const auto& word : command) words.append(word) += '\0';
  words.pop_back();
  send(FrameType::Command, words);
}

Link::~Link() { ::close(socket_); }

void Link::send(FrameType type, std::string_view payload) const {
  const auto header = frame_header(type, payload.size());
  write_fully(socket_, std::string{header.data(), header.size()}.append(payload));
}

bool Link::read_exactly(char* into, std::size_t size) const {
  while (size > 0) {
    const auto got = ::read(socket_, into, size);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return false;
    into += got;
    size -= static_cast<std::size_t>(got);
  }
  return true;
}

std::optional<Frame> Link::receive() const {
  constexpr std::size_t kPiece = std::size_t{256} << 10;
  for (FrameHeader header{}; read_exactly(header.data(), header.size());) {
    Frame frame{static_cast<FrameType>(header[0]), {}};
    const bool passes_through = frame.type == FrameType::Output || frame.type == FrameType::Errors;
    for (auto left = frame_size(header); left > 0; left -= frame.payload.size()) {
      frame.payload.resize(passes_through ? std::min(left, kPiece) : left);
      if (!read_exactly(frame.payload.data(), frame.payload.size())) return std::nullopt;
      if (passes_through)
        write_fully(frame.type == FrameType::Output ? STDOUT_FILENO : STDERR_FILENO, frame.payload);
    }
    if (!passes_through) return frame;
  }
  return std::nullopt;
}

int exit_status_in(const std::optional<Frame>& frame) {
  if (!frame) throw std::runtime_error{"the mock ALPS went away"};
  return to_number<int>(frame->payload).value_or(1);
}

int relay(const std::vector<std::string>& command) {
  return exit_status_in(Link{command}.receive());
}

}  // namespace mock_alps
