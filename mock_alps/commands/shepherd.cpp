#include "mock_alps/commands/shepherd.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <set>
#include <span>
#include <system_error>

#include "mock_alps/machine/basics.hpp"

namespace mock_alps {
namespace {

using std::to_string;

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& settings) {
  std::map<std::string, std::string> by_name;
  const auto set = [&](const std::string& entry) {
    by_name[entry.substr(0, entry.find('='))] = entry;
  };
  for (char** entry = environ; *entry != nullptr; ++entry) set(*entry);
  for (const auto& entry : settings) set(entry);
  std::vector<std::string> entries;
  entries.reserve(by_name.size());
  for (auto& [name, entry] : by_name) entries.push_back(std::move(entry));
  return entries;
}

class Flock {
 public:
  explicit Flock(std::string apid) : apid_{std::move(apid)} {}

  void start(const AprunOptions& options, std::span<const std::string> shares) {
    std::vector<std::vector<std::string>> placed;
    std::size_t total = 0;
    for (const auto& share : shares)
      total += std::stoul(placed.emplace_back(fields_of(share, ':')).at(3));
    if (total > kMostPes) {
      throw Refusal{"the mock starts at most " + to_string(kMostPes) +
                    " PEs, each a real process; not " + to_string(total)};
    }
    for (const auto& share : placed) {
      const auto& program = options.programs[options.as_reserved ? 0 : std::stoul(share[0])];
      for (auto left = std::stoul(share[3]); left > 0; --left) {
        auto settings = options.programs.front().environment;
        settings.insert(settings.end(), program.environment.begin(), program.environment.end());
        settings.insert(settings.end(),
                        {"ALPS_APP_ID=" + apid_, "ALPS_APP_PE=" + to_string(running_),
                         "ALPS_APP_DEPTH=" + share[1], "MOCK_ALPS_NID=" + share[2]});
        spawn(program.command, environment_with(settings));
      }
    }
  }

  void signal(int number) {
    sent_.insert(number);
    if (group_ > 0) ::kill(-group_, number);
  }

  void reap() {
    for (int status = 0; ::waitpid(-1, &status, WNOHANG) > 0; --running_) {
      if (WIFEXITED(status) && WEXITSTATUS(status) != 0) codes_.insert(WEXITSTATUS(status));
      if (!WIFSIGNALED(status) || aborted_) continue;
      signals_.insert(WTERMSIG(status));
      // One crashed PE ends them all.
      aborted_ = !sent_.contains(WTERMSIG(status));
      if (aborted_) signal(SIGKILL);
    }
  }

  [[nodiscard]] bool running() const { return running_ > 0; }

  [[nodiscard]] int status() const {
    return std::max(codes_.empty() ? 0 : *codes_.rbegin(),
                    signals_.empty() ? 0 : 128 + *signals_.rbegin());
  }

  void print_closing_lines() const {
    constexpr std::size_t kCodesShown = 4;
    std::string codes;
    std::size_t left = codes_.size();
    for (const int code : codes_) {
      if (left-- <= kCodesShown) codes += ", " + to_string(code);
    }
    std::string signals;
    for (const int number : signals_)
      signals += std::string{", "} + sigdescr_np(std::min(number, SIGSYS));
    if (!codes.empty()) std::printf("Application %s exit codes:%s\n", apid_.c_str(), &codes[1]);
    if (!signals.empty())
      std::printf("Application %s exit signals:%s\n", apid_.c_str(), &signals[1]);
    rusage used{};
    ::getrusage(RUSAGE_CHILDREN, &used);
    std::printf(
        "Application %s resources: utime ~%lds, stime ~%lds, Rss ~%ld, inblocks ~%ld, outblocks "
        "~%ld\n",
        apid_.c_str(), used.ru_utime.tv_sec, used.ru_stime.tv_sec, used.ru_maxrss, used.ru_inblock,
        used.ru_oublock);
  }

 private:
  void spawn(std::vector<std::string> command, std::vector<std::string> environment) {
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t setup;
    posix_spawnattr_init(&setup);
    posix_spawnattr_setflags(
        &setup, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setpgroup(&setup, group_);
    posix_spawnattr_setsigdefault(&setup, &all);
    posix_spawnattr_setsigmask(&setup, &none);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    if (running_ > 0)
      posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    pid_t pid = 0;
    const int error = ::posix_spawnp(&pid, command[0].c_str(), &files, &setup,
                                     c_strings(command).data(), c_strings(environment).data());
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&setup);
    if (error != 0)
      throw Refusal{"cannot run " + command[0] + ": " + std::generic_category().message(error)};
    if (running_++ == 0) group_ = pid;
  }

  std::string apid_;
  pid_t group_ = 0;
  std::size_t running_ = 0;
  bool aborted_ = false;
  std::set<int> sent_;
  std::set<int> codes_;
  std::set<int> signals_;
};

void tend(Flock& flock, const Link& link, int from_aprun) {
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  std::array<pollfd, 3> sources{{{::signalfd(-1, &child_ended, SFD_CLOEXEC), POLLIN, 0},
                                 {from_aprun, POLLIN, 0},
                                 {link.descriptor(), POLLIN, 0}}};
  auto& [children, aprun, server] = sources;
  const auto pass_on = [&flock](pollfd& source, std::optional<int> signal) {
    flock.signal(signal.value_or(SIGKILL));
    if (!signal) source.fd = -1;
  };
  for (flock.reap(); flock.running(); flock.reap()) {
    if (::poll(sources.data(), sources.size(), -1) < 0) continue;
    if (signalfd_siginfo info{};
        children.revents != 0 && ::read(children.fd, &info, sizeof info) < 0)
      continue;
    if (char number = 0; aprun.revents != 0) {
      pass_on(aprun, ::read(aprun.fd, &number, 1) == 1 ? std::optional<int>{number} : std::nullopt);
    }
    if (server.revents != 0) {
      const auto frame = link.receive();
      pass_on(server, frame ? to_number<int>(frame->payload) : std::nullopt);
    }
  }
}

}  // namespace

int shepherd(const AprunOptions& options, const Link& link, const std::string& placement,
             int from_aprun) {
  ::setsid();
  const auto words = fields_of(placement, ' ');
  Flock flock{words.front()};
  bool started = true;
  try {
    flock.start(options, std::span{words}.subspan(1));
  } catch (const Refusal& refusal) {
    std::fprintf(stderr, "aprun: %s\naprun: Apid %s: Exiting due to errors. Application aborted\n",
                 refusal.what(), words.front().c_str());
    flock.signal(SIGKILL);
    started = false;
  }
  tend(flock, link, from_aprun);
  flock.signal(SIGKILL);  // Whatever the PEs left running.
  if (started && !options.quiet) flock.print_closing_lines();
  std::fflush(stdout);

  // The server hangs up once it has dropped the claim, so the script's next aprun finds it free.
  const int status = started ? flock.status() : 1;
  link.send(FrameType::Exit, to_string(status));
  while (link.receive()) {
  }
  return status;
}

}  // namespace mock_alps
