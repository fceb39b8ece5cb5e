#include "basil/client/procedures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "basil/protocol/text.hpp"

namespace basil {
namespace {

using namespace std::chrono_literals;

class Confirming : public std::enable_shared_from_this<Confirming> {
 public:
  Confirming(Client& client, Confirmation task, Handler<void> done)
      : client_{client}, task_{std::move(task)}, done_{std::move(done)} {}

  void attempt() {
    client_.confirm(task_.id, task_.pagg,
                    [self = shared_from_this()](const Result<Confirmed>& reply) {
                      if (reply) return self->done_({});
                      self->on_error(reply.error());
                    });
  }

 private:
  static constexpr int kMaxRefusals = 6;  // About three seconds.

  void on_error(const Error& error) {
    const bool perhaps_a_repeat =
        task_.maybe_confirmed && error.refused_for_good() && !error.says_cannot_find(task_.id);
    task_.maybe_confirmed = task_.maybe_confirmed || error.outcome_unknown();
    if (error.refused_for_good() && ++refusals_ == kMaxRefusals)
      return done_(tl::unexpected{error});
    look_later(error, perhaps_a_repeat);
  }

  void look_later(const Error& error, bool perhaps_a_repeat) {
    if (client_.clock().now() + pause_ >= task_.give_up_at) return done_(tl::unexpected{error});
    client_.clock().call_after(pause_, [self = shared_from_this(), error, perhaps_a_repeat] {
      list_reservations(self->client_, [=](const Result<Inventory>& list) {
        if (!list) return self->look_later(error, perhaps_a_repeat);
        self->on_list(*list, perhaps_a_repeat);
      });
    });
    pause_ = std::min<Duration>(2 * pause_, 2s);
  }

  // By now the id may have passed to another job, whose reservation must not be confirmed.
  void on_list(const Inventory& list, bool perhaps_a_repeat) {
    const auto listed = std::ranges::find(list.reservations, task_.id, &Reservation::id);
    if (listed == list.reservations.end()) return attempt();
    if (listed->batch_id != task_.batch_id && !listed->batch_id.empty()) {
      return done_(failure(Error::Kind::Refused,
                           fmt::format("reservation {} is another job's now", task_.id.value())));
    }
    if (perhaps_a_repeat) return done_({});
    attempt();
  }

  Client& client_;
  Confirmation task_;
  Handler<void> done_;
  Duration pause_ = 100ms;
  int refusals_ = 0;
};

class Switching : public std::enable_shared_from_this<Switching> {
 public:
  Switching(Client& client, ReservationId id, SwitchAction action, Handler<void> done,
            Duration patience)
      : client_{client},
        id_{id},
        action_{action},
        done_{std::move(done)},
        give_up_at_{client.clock().now() + patience} {}

  // STATUS comes first: an earlier switch may be under way, or may have done the work.
  void poll() {
    client_.status(id_, [self = shared_from_this()](const Result<ReservationStatus>& reply) {
      if (reply) return self->on_status(reply->status);
      self->on_error(reply.error());
    });
  }

 private:
  // ALPS can say EMPTY for a while although an application is running.
  static constexpr Duration kEmptyPatience = 10s;

  void on_status(const std::string& status) {
    const auto now = client_.clock().now();
    if (status == (action_ == SwitchAction::Out ? "SUSPEND" : "RUN")) return done_({});
    const Error not_yet{Error::Kind::TimedOut,
                        fmt::format("ALPS reports the status {}", printable(status, 20))};
    if (status == "INVALID") return done_(failure(Error::Kind::Refused, not_yet.text));
    if (!started_ && status != "SWITCH") return start();

    empty_since_ = status == "EMPTY" ? std::min(empty_since_, now) : kNever;
    if (status == "EMPTY" &&
        (action_ == SwitchAction::In || now - empty_since_ >= kEmptyPatience)) {
      return done_({});
    }
    again(not_yet);
  }

  void start() {
    client_.start_switch(
        id_, action_, [self = shared_from_this()](Result<ReservationStatus> reply) {
          if (reply && reply->status == "FAILURE") {
            reply = failure(Error::Kind::Refused, "ALPS reports that the switch failed");
          }
          if (!reply) return self->on_error(reply.error());
          self->started_ = true;
          self->pause_ = 100ms;
          self->again({Error::Kind::TimedOut, "the switch has not finished"});
        });
  }

  void on_error(const Error& error) {
    if (error.refused_for_good() || error.kind == Error::Kind::Invalid) {
      return done_(tl::unexpected{error});
    }
    again(error);
  }

  void again(const Error& reason) {
    if (client_.clock().now() >= give_up_at_) return done_(tl::unexpected{reason});
    client_.clock().call_after(pause_, [self = shared_from_this()] { self->poll(); });
    pause_ = std::min<Duration>(2 * pause_, 1s);
  }

  Client& client_;
  ReservationId id_;
  SwitchAction action_;
  Handler<void> done_;
  TimePoint give_up_at_;
  TimePoint empty_since_ = kNever;
  Duration pause_ = 100ms;
  bool started_ = false;
};

// The newest match, unless it is older than the request: batch ids need not be unique.
const Reservation* find_made(const Inventory& list, const ReserveRequest& request, Duration age) {
  const auto earliest =
      list.time_stamp.value_or(0) - static_cast<std::int64_t>(to_seconds(age)) - 2;
  const Reservation* newest = nullptr;
  for (const auto& listed : list.reservations) {
    if (listed.user == request.user && listed.batch_id == request.batch_id &&
        listed.time_stamp.value_or(earliest) >= earliest &&
        (newest == nullptr || listed.time_stamp >= newest->time_stamp)) {
      newest = &listed;
    }
  }
  return newest;
}

}  // namespace

void list_reservations(Client& client, Handler<Inventory> done) {
  client.inventory(InventoryScope::ReservationsOnly, [&client, done = std::move(done)](
                                                         Result<Inventory> partial) {
    if (partial ? partial->has_reservations : !partial.error().refused_for_good()) {
      return done(std::move(partial));
    }
    client.inventory(InventoryScope::Everything, [done](Result<Inventory> full) {
      if (full && !full->has_reservations) {
        full = failure(Error::Kind::BadReply, "the inventory has no ReservationArray");
      }
      done(std::move(full));
    });
  });
}

void reserve_or_find(Client& client, const ReserveRequest& request, Handler<Reserved> done) {
  const auto started = client.clock().now();
  client.reserve(request, [=, &client, done = std::move(done)](Result<Reserved> reply) {
    if (reply || !reply.error().outcome_unknown()) return done(std::move(reply));
    list_reservations(client, [=, &client, lost = reply.error()](const Result<Inventory>& list) {
      const auto* made = list ? find_made(*list, request, client.clock().now() - started) : nullptr;
      if (made != nullptr) return done(Reserved{made->id, {}});
      Error error = lost;
      error.text += list ? "; ALPS lists no new reservation for this batch id"
                         : "; the reservation may exist, but looking it up failed too";
      done(tl::unexpected{std::move(error)});
    });
  });
}

void confirm_patiently(Client& client, Confirmation confirmation, Handler<void> done) {
  std::make_shared<Confirming>(client, std::move(confirmation), std::move(done))->attempt();
}

void switch_and_wait(Client& client, ReservationId id, SwitchAction action, Handler<void> done,
                     Duration patience) {
  std::make_shared<Switching>(client, id, action, std::move(done), patience)->poll();
}

}  // namespace basil
