#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "basil/protocol/dialect.hpp"
#include "basil/protocol/error.hpp"
#include "basil/protocol/messages.hpp"
#include "basil/protocol/request_writer.hpp"
#include "basil/transport/transport.hpp"

namespace basil {

template <class T>
using Handler = std::function<void(Result<T>)>;

struct CallRecord {
  std::string_view method;  ///< INVENTORY, RESERVATIONS (the partial inventory), RESERVE and so on.
  Duration took;
  const Error* error;  ///< Null on success.
};

struct ClientOptions {
  std::optional<Dialect> dialect{};             ///< Asked of ALPS, once, if unset.
  Duration timeout = std::chrono::seconds{60};  ///< For one call; zero is no limit.
  std::size_t max_concurrent_calls = 8;
  std::function<void(const CallRecord&)> on_call{};
};

/// Typed BASIL calls. Each sends its request at most once, and calls its handler exactly once,
/// later, from the clock's loop. A handler may make new calls, or destroy the client. The handlers
/// of a destroyed client are never called.
class Client {
 public:
  Client(Clock& clock, Transport& transport, ClientOptions options = {})
      : clock_{clock}, transport_{transport}, options_{std::move(options)} {}

  void engine(Handler<Engine> done);
  void system(Handler<std::vector<NodeGroup>> done);
  void inventory(InventoryScope scope, Handler<Inventory> done);
  /// Not safe to repeat when the error's outcome is unknown; see reserve_or_find().
  void reserve(ReserveRequest request, Handler<Reserved> done);
  /// ALPS refuses a second CONFIRM; see confirm_patiently().
  void confirm(ReservationId id, PaggId pagg, Handler<Confirmed> done);
  /// Success means that ALPS took the request, not that the nodes are free; see ReleaseWatcher.
  void release(ReservationId id, std::optional<PaggId> pagg, Handler<Released> done);
  /// Success only starts the switch; see switch_and_wait().
  void start_switch(ReservationId id, SwitchAction action, Handler<ReservationStatus> done);
  void status(ReservationId id, Handler<ReservationStatus> done);

  /// Like the clock's call_after(), but the task is dropped if the client is destroyed first.
  void call_after(Duration delay, std::function<void()> task);

  /// No later call outlasts this, whatever the timeout.
  void set_deadline(TimePoint deadline) { deadline_ = deadline; }
  [[nodiscard]] std::optional<Dialect> dialect() const { return options_.dialect; }
  [[nodiscard]] std::size_t max_concurrent_calls() const { return options_.max_concurrent_calls; }
  [[nodiscard]] Clock& clock() const { return clock_; }

 private:
  using Writer = std::function<Result<std::string>(Dialect)>;
  struct Call {
    std::string_view method;
    Writer write;
    Handler<Reply> done;
  };

  void submit(Call call);
  void negotiate_dialect();
  void enqueue(Call call);
  void start_calls();
  void start(Call call, std::string request);
  void fail_later(Handler<Reply> done, Error error);

  Clock& clock_;
  Transport& transport_;
  ClientOptions options_;
  std::optional<Dialect> attested_;  ///< For RESERVE, SWITCH and STATUS, after a negotiation.
  TimePoint deadline_ = kNever;
  std::vector<Call> awaiting_dialect_;
  std::deque<Call> queue_;
  std::size_t running_ = 0;
  Lifetime lifetime_;
};

}  // namespace basil
