#include "basil/transport/xml_log.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdio>

#include "basil/protocol/text.hpp"
#include "basil/transport/file_descriptor.hpp"

namespace basil {
namespace {

constexpr std::string_view kMarker = "=== BASIL-LOG 1 ";

class LoggingTransport final : public Transport {
 public:
  LoggingTransport(std::unique_ptr<Transport> inner, std::string path,
                   std::function<void(const std::string&)> warn, std::size_t cap)
      : inner_{std::move(inner)}, path_{std::move(path)}, warn_{std::move(warn)}, cap_{cap} {}

  void start(Exchange exchange) override {
    auto record = std::make_shared<Record>(Record{exchange.request});
    exchange.on_data = [this, record, pass = std::move(exchange.on_data)](std::string_view data) {
      const auto room = cap_ - record->reply.size();
      record->reply += data.substr(0, room);
      record->whole = record->whole && data.size() <= room;
      return pass(data);
    };
    exchange.on_done = [this, record, pass = std::move(exchange.on_done)](Result<std::string> end) {
      record->whole = record->whole && end.has_value();
      if (!append(*record) && warn_) {
        std::exchange(warn_,
                      {})(fmt::format("cannot write XMLLog {}: {}", path_, describe_errno()));
      }
      pass(std::move(end));
    };
    inner_->start(std::move(exchange));
  }

 private:
  struct Record {
    std::string request;
    std::string reply{};
    bool whole = true;
  };

  // Root may write this file, so a link is not followed, and a FIFO does not block.
  [[nodiscard]] FileDescriptor open() const {
    return FileDescriptor{::open(
        path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600)};
  }

  [[nodiscard]] bool append(const Record& record) const {
    const auto entry =
        fmt::format("{}{:%Y-%m-%dT%H:%M:%SZ} pid={} request={} reply={} whole={:d}\n{}{}\n",
                    kMarker, fmt::gmtime(std::time(nullptr)), ::getpid(), record.request.size(),
                    record.reply.size(), record.whole, record.request, record.reply);
    auto file = open();
    struct stat info{};
    if (!file || ::fstat(file.get(), &info) != 0) return false;
    if (info.st_size > 0 && static_cast<std::size_t>(info.st_size) + entry.size() > cap_) {
      // Many stepds share the file. Only one of them rotates it.
      struct stat named{};
      if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0 && ::lstat(path_.c_str(), &named) == 0 &&
          named.st_ino == info.st_ino && std::rename(path_.c_str(), (path_ + ".1").c_str()) != 0) {
        return false;
      }
      file = open();
    }
    return file && file.write_all(entry);
  }

  std::unique_ptr<Transport> inner_;
  std::string path_;
  std::function<void(const std::string&)> warn_;
  std::size_t cap_;
};

std::optional<std::uint32_t> field(std::string_view word, std::string_view name) {
  if (!word.starts_with(name)) return std::nullopt;
  return parse_number<std::uint32_t>(word.substr(name.size()));
}

}  // namespace

std::unique_ptr<Transport> log_exchanges(std::unique_ptr<Transport> inner, std::string path,
                                         std::function<void(const std::string&)> warn,
                                         std::size_t cap) {
  return std::make_unique<LoggingTransport>(std::move(inner), std::move(path), std::move(warn),
                                            cap);
}

bool looks_like_xml_log(std::string_view start) { return start.starts_with(kMarker); }

std::vector<XmlLogEntry> split_xml_log(std::string_view contents) {
  std::vector<XmlLogEntry> entries;
  for (auto at = contents.find(kMarker); at != std::string_view::npos;
       at = contents.find(kMarker)) {
    contents.remove_prefix(at + kMarker.size());
    const auto line_end = contents.find('\n');
    if (line_end == std::string_view::npos) break;
    const auto words = split(contents.substr(0, line_end), ' ');
    if (words.size() < 4) continue;
    const auto request = field(words[2], "request=");
    const auto reply = field(words[3], "reply=");
    if (!request || !reply) continue;
    const auto body = contents.substr(line_end + 1);
    const std::size_t size = std::size_t{*request} + *reply;
    if (size >= body.size() || body[size] != '\n') continue;
    entries.push_back({words[0], body.substr(0, *request), body.substr(*request, *reply)});
    contents = body.substr(size);
  }
  return entries;
}

}  // namespace basil
