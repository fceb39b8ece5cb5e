// The measurements of scripts/bench that a shell cannot make. Each prints "name value" lines.
#include <fmt/format.h>
#include <libxml/parser.h>

#include <random>

#include "basil/client/connection.hpp"
#include "basil/protocol/reply_parser.hpp"
#include "basil/release/release_watcher.hpp"
#include "basil/transport/child_process.hpp"
#include "basil/transport/files.hpp"

namespace {

using namespace basil;
using namespace std::chrono_literals;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// The document with its nodes repeated, in the pieces that a pipe would give.
void feed_document(std::string_view document, int copies,
                   const std::function<void(std::string_view)>& feed) {
  const auto in_pieces = [&](std::string_view text) {
    for (std::size_t at = 0; at < text.size(); at += 65536) feed(text.substr(at, 65536));
  };
  const auto first = document.find("<Node ");
  const auto last = document.find("</NodeArray>");
  in_pieces(document.substr(0, first));
  for (int copy = 0; copy < copies; ++copy) in_pieces(document.substr(first, last - first));
  in_pieces(document.substr(last));
}

double time_libxml2(std::string_view document) {
  const double began = cpu_seconds();
  xmlSAXHandler sax{};
  sax.initialized = XML_SAX2_MAGIC;
  sax.startElementNs = [](void*, auto*, auto*, auto*, int, auto**, int, int, auto**) {};
  sax.endElementNs = [](void*, auto*, auto*, auto*) {};
  sax.characters = sax.ignorableWhitespace = [](void*, auto*, int) {};
  auto* parser = xmlCreatePushParserCtxt(&sax, nullptr, nullptr, 0, nullptr);
  feed_document(document, 1, [&](std::string_view piece) {
    xmlParseChunk(parser, piece.data(), static_cast<int>(piece.size()), 0);
  });
  if (xmlParseChunk(parser, nullptr, 0, 1) != 0) throw std::runtime_error{"libxml2 failed"};
  xmlFreeParserCtxt(parser);
  return cpu_seconds() - began;
}

double time_ours(std::string_view document, int copies) {
  const double began = cpu_seconds();
  ReplyParser parser;
  feed_document(document, copies, [&](std::string_view piece) { parser.feed(piece); });
  if (const auto reply = parser.finish(); !reply)
    throw std::runtime_error{reply.error().describe()};
  return cpu_seconds() - began;
}

void parse_time(const std::string& path) {
  const auto document = read_file(path, std::size_t{1} << 30).value();
  for (int round = 0; round < 5; ++round) {
    fmt::print("baseline_cpu {:.4f}\n", time_libxml2(document));
    fmt::print("cpu {:.4f}\n", time_ours(document, 1));
  }
  fmt::print("onefold_cpu {:.4f}\n", time_ours(document, 1));
  fmt::print("tenfold_cpu {:.4f}\nmegabytes {:.1f}\n", time_ours(document, 10),
             static_cast<double>(document.size()) / 1e6);
}

void parse_memory(const std::string& path) {
  ReplyParser parser;
  if (!stream_file(path, [&](std::string_view piece) { return parser.feed(piece); }))
    throw std::runtime_error{"cannot read " + path};
  const auto reply = parser.finish().value();
  const auto status = read_file("/proc/self/status", 1 << 16).value();
  fmt::print("peak_mb {:.2f}\n", std::stod(status.substr(status.find("VmHWM:") + 6)) * 1024 / 1e6);
}

// One apbasil for each reservation, eight at a time, with its reply unread.
void launch_only(std::uint32_t count) {
  EventLoop loop;
  std::uint32_t started = 0;
  std::uint32_t ended = 0;
  const std::function<void()> start = [&] {
    if (started == count) return;
    run_child(loop, {"apbasil"},
              {write_release(Dialect::V1_2, ReservationId{++started}, {}), kNever,
               [](auto) { return true; },
               [&](const auto&) {
                 ++ended;
                 start();
               }});
  };
  for (int slot = 0; slot < 8; ++slot) start();
  loop.run_until([&] { return ended == count; });
}

// The reservations are released at random moments, and each goes `cleanup` after its RELEASE.
void notice(std::uint32_t count, Duration cleanup, bool shared) {
  std::uint64_t calls = 0;
  Connection alps{{.apbasil = "apbasil"},
                  {.dialect = Dialect::V1_2, .on_call = [&](const auto&) { ++calls; }}};
  std::mt19937 random{1623};
  const auto up_to = [&](Duration most) {
    return from_seconds(std::uniform_real_distribution{0.0, to_seconds(most)}(random));
  };
  std::map<ReservationId, TimePoint> released_at;
  double lag = 0;
  std::uint32_t gone = 0;
  const auto on_answer = [&](ReservationId id) { released_at.emplace(id, alps.loop.now()); };
  const auto on_gone = [&](ReservationId id) {
    lag += to_seconds(alps.loop.now() - released_at.at(id) - cleanup);
    ++gone;
  };

  ReleaseWatcher watcher{
      alps.client, {}, {.on_gone = on_gone, .on_answer = [&](ReservationId id, const auto&) {
                          on_answer(id);
                        }}};
  const std::function<void(ReservationId)> poll = [&](ReservationId id) {
    alps.client.release(id, {}, [&, id](const Result<Released>& reply) {
      if (!reply) return on_gone(id);
      on_answer(id);
      alps.loop.call_after(400ms + up_to(120ms), [&, id] { poll(id); });
    });
  };
  for (std::uint32_t number = 1; number <= count; ++number) {
    const ReservationId id{number};
    const auto when = alps.loop.now() + up_to(2s);
    if (shared)
      watcher.watch({.id = id, .batch_id = fmt::format("mock.{}", number), .release_at = when});
    if (!shared) alps.loop.call_at(when, [&, id] { poll(id); });
  }
  alps.loop.run_until([&] { return gone == count; });
  fmt::print("lag {:.4f}\ncalls {}\n", lag / count, calls - count);
}

void run(const std::vector<std::string>& words) {
  const auto number = [&](std::size_t index) {
    return static_cast<std::uint32_t>(std::stoul(words.at(index)));
  };
  if (words.at(0) == "parse-time") return parse_time(words.at(1));
  if (words.at(0) == "parse-memory") return parse_memory(words.at(1));
  if (words.at(0) == "launch-only") return launch_only(number(1));
  notice(number(1), std::chrono::seconds{number(2)}, words.at(0) == "notice-shared");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench_probe: %s\n", error.what());
    return 1;
  }
}
