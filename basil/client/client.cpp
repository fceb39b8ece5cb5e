#include "basil/client/client.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "basil/protocol/reply_parser.hpp"

namespace basil {
namespace {

tl::unexpected<Error> lacks(std::string_view what) {
  return failure(Error::Kind::BadReply, fmt::format("ALPS said SUCCESS but sent no {}", what));
}

tl::unexpected<Error> about_another(ReservationId asked, ReservationId answered) {
  return failure(Error::Kind::BadReply,
                 fmt::format("asked about reservation {}, ALPS answered for {}", asked.value(),
                             answered.value()));
}

template <class T>
Handler<Reply> expect(std::optional<T> Reply::* part, std::string_view element, Handler<T> done) {
  return [=, done = std::move(done)](Result<Reply> reply) {
    if (!reply) return done(tl::unexpected{std::move(reply.error())});
    auto& value = (*reply).*part;
    if (!value) return done(lacks(element));
    done(std::move(*value));
  };
}

template <class T>
Handler<T> checking_echo(ReservationId id, Handler<T> done) {
  return [id, done = std::move(done)](Result<T> result) {
    const auto echoed = result ? result->id.value_or(id) : id;
    done(echoed == id ? std::move(result) : about_another(id, echoed));
  };
}

Handler<Reply> expect_status(ReservationId id, Handler<ReservationStatus> done) {
  return [id, done = std::move(done)](Result<Reply> reply) {
    if (!reply) return done(tl::unexpected{std::move(reply.error())});
    const auto found = std::ranges::find(reply->statuses, id, &ReservationStatus::id);
    if (found == reply->statuses.end()) return done(lacks("status for this reservation"));
    done(*found);
  };
}

// No known client sends SWITCH, STATUS or RESERVE's memory and GPUs at a version above 1.4.
Dialect newest_attested(Engine engine, Dialect newest) {
  if (newest <= Dialect::V1_4) return newest;
  std::erase_if(engine.protocols,
                [](const auto& name) { return dialect_named(name) > Dialect::V1_4; });
  const auto older = engine.protocols.empty() ? newest : negotiate(engine).value_or(newest);
  return older >= Dialect::V1_2 ? older : newest;
}

// A reply that we could not use is best explained by how the transport ended.
Result<Reply> conclude(ReplyParser& parser, const Result<std::string>& ending) {
  if (!ending) return tl::unexpected{ending.error()};
  auto reply = parser.finish();
  if (!reply && reply.error().kind == Error::Kind::BadReply && !ending->empty()) {
    reply.error().text += "; " + *ending;
  }
  return reply;
}

}  // namespace

void Client::engine(Handler<Engine> done) {
  enqueue({"ENGINE", [](Dialect) { return write_engine_query(); },
           expect(&Reply::engine, "Engine", std::move(done))});
}

void Client::system(Handler<std::vector<NodeGroup>> done) {
  enqueue({"SYSTEM", [](Dialect) { return write_system_query(); },
           expect(&Reply::system, "System", std::move(done))});
}

void Client::inventory(InventoryScope scope, Handler<Inventory> done) {
  submit({scope == InventoryScope::Everything ? "INVENTORY" : "RESERVATIONS",
          [=](Dialect dialect) { return write_inventory_query(dialect, scope); },
          expect(&Reply::inventory, "Inventory", std::move(done))});
}

void Client::reserve(ReserveRequest request, Handler<Reserved> done) {
  submit({"RESERVE",
          [this, request = std::move(request)](Dialect dialect) {
            return write_reserve(attested_.value_or(dialect), request);
          },
          expect(&Reply::reserved, "Reserved", std::move(done))});
}

void Client::confirm(ReservationId id, PaggId pagg, Handler<Confirmed> done) {
  submit({"CONFIRM", [=](Dialect dialect) { return write_confirm(dialect, id, pagg); },
          expect(&Reply::confirmed, "Confirmed", checking_echo(id, std::move(done)))});
}

void Client::release(ReservationId id, std::optional<PaggId> pagg, Handler<Released> done) {
  submit({"RELEASE", [=](Dialect dialect) { return write_release(dialect, id, pagg); },
          expect(&Reply::released, "Released", checking_echo(id, std::move(done)))});
}

void Client::start_switch(ReservationId id, SwitchAction action, Handler<ReservationStatus> done) {
  submit(
      {"SWITCH",
       [=, this](Dialect dialect) { return write_switch(attested_.value_or(dialect), id, action); },
       expect_status(id, std::move(done))});
}

void Client::status(ReservationId id, Handler<ReservationStatus> done) {
  submit(
      {"STATUS",
       [=, this](Dialect dialect) { return write_status_query(attested_.value_or(dialect), id); },
       expect_status(id, std::move(done))});
}

void Client::submit(Call call) {
  if (options_.dialect) return enqueue(std::move(call));
  awaiting_dialect_.push_back(std::move(call));
  if (awaiting_dialect_.size() == 1) negotiate_dialect();
}

void Client::negotiate_dialect() {
  engine([this](const Result<Engine>& engine) {
    const auto dialect = engine.and_then(negotiate);
    if (dialect) {
      attested_ = newest_attested(*engine, *dialect);
      // Little is known of 1.5 and 1.6.
      options_.dialect = *dialect == Dialect::V1_7 ? dialect.value() : attested_;
    }
    for (auto& call : std::exchange(awaiting_dialect_, {})) {
      if (dialect) {
        enqueue(std::move(call));
      } else {
        fail_later(std::move(call.done),
                   {Error::Kind::NotSent, "ENGINE failed: " + dialect.error().describe(),
                    dialect.error().alps_class, dialect.error().alps_source});
      }
    }
  });
}

void Client::enqueue(Call call) {
  // One list answers for many waiters, so it does not queue behind their requests.
  if (call.method == "RESERVATIONS") {
    queue_.push_front(std::move(call));
  } else {
    queue_.push_back(std::move(call));
  }
  start_calls();
}

void Client::start_calls() {
  while (!queue_.empty() && running_ < options_.max_concurrent_calls) {
    Call call = std::move(queue_.front());
    queue_.pop_front();
    auto request = call.write(options_.dialect.value_or(Dialect::V1_0));
    if (request && clock_.now() >= deadline_) {
      request = failure(Error::Kind::NotSent, fmt::format("no time is left for {}", call.method));
    }
    if (request) {
      start(std::move(call), std::move(*request));
    } else {
      fail_later(std::move(call.done), std::move(request.error()));
    }
  }
}

void Client::start(Call call, std::string request) {
  ++running_;
  const auto started = clock_.now();
  const auto timeout_at =
      options_.timeout == Duration::zero() ? kNever : started + options_.timeout;
  auto parser = std::make_shared<ReplyParser>();
  transport_.start({
      .request = std::move(request),
      .deadline = std::min(timeout_at, deadline_),
      .on_data = [parser](std::string_view data) { return parser->feed(data); },
      .on_done =
          [this, alive = lifetime_.watch(), parser, started, method = call.method,
           done = std::move(call.done)](const Result<std::string>& ending) {
            if (alive.expired()) return;
            auto reply = conclude(*parser, ending);
            --running_;
            // A copy, which outlives the client if the observer destroys it.
            if (const auto on_call = options_.on_call)
              on_call({method, clock_.now() - started, reply ? nullptr : &reply.error()});
            if (alive.expired()) return;
            start_calls();
            done(std::move(reply));
          },
  });
}

void Client::call_after(Duration delay, std::function<void()> task) {
  clock_.call_after(delay, [alive = lifetime_.watch(), task = std::move(task)] {
    if (!alive.expired()) task();
  });
}

void Client::fail_later(Handler<Reply> done, Error error) {
  call_after({},
             [done = std::move(done), error = std::move(error)] { done(tl::unexpected{error}); });
}

}  // namespace basil
