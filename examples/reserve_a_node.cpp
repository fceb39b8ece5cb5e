// Reserves one node, confirms it for this session, releases it, and waits until it is gone.
//
//   mock-alps run --cleanup-delay 1 -- ./reserve_a_node "$USER"
#include <unistd.h>

#include <basil/client/connection.hpp>
#include <basil/client/procedures.hpp>
#include <basil/release/release_watcher.hpp>
#include <iostream>

using namespace std::chrono_literals;

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: reserve_a_node USER\n";
    return 2;
  }
  basil::Settings settings;
  settings.apbasil = "apbasil";  // The one on PATH.
  basil::Connection alps{settings};

  const basil::ReserveRequest request{
      .user = argv[1], .batch_id = "example." + std::to_string(getpid()), .params = {{.width = 1}}};
  const auto reserved = alps.wait<basil::Reserved>(
      [&](auto done) { basil::reserve_or_find(alps.client, request, done); });
  if (!reserved) {
    std::cerr << "RESERVE: " << reserved.error().describe() << '\n';
    return 1;
  }
  std::cout << "reserved " << reserved->id.value() << '\n';

  const basil::PaggId session{static_cast<basil::PaggId::Value>(getsid(0))};
  const auto confirmed = alps.wait<void>([&](auto done) {
    basil::confirm_patiently(
        alps.client, {reserved->id, request.batch_id, session, alps.loop.now() + 20s}, done);
  });
  if (confirmed) {
    std::cout << "confirmed\n";  // From here on, aprun works in this session.
  } else {
    std::cerr << "CONFIRM: " << confirmed.error().describe() << '\n';
  }

  // A watcher never gives up, so the limit is ours to set.
  bool gone = false;
  bool late = false;
  basil::ReleaseWatcher watcher{alps.client, {}, {.on_gone = [&](auto) { gone = true; }}};
  watcher.watch({.id = reserved->id, .batch_id = request.batch_id});
  alps.loop.call_after(10min, [&] { late = true; });
  alps.loop.run_until([&] { return gone || late; });
  std::cout << (gone ? "gone\n" : "still held\n");
  return confirmed && gone ? 0 : 1;
}
