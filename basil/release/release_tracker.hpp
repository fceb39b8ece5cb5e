// Decides when reservations are gone, and what to ask ALPS next. No I/O; time is passed in.
//
// A reservation is gone when
//   - ALPS answers RELEASE with "No entry for resId" and exactly its id, or
//   - a complete list lacks it, and was requested after ALPS had shown that it existed.
// Nothing else counts: not SUCCESS, not zero claims, not any other error.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "basil/protocol/error.hpp"
#include "basil/protocol/messages.hpp"
#include "basil/transport/clock.hpp"

namespace basil {

struct ReleaseTarget {
  ReservationId id;
  /// Ids are reused. With a batch id, a list is checked before RELEASE is sent, and RELEASE is not
  /// repeated as a question while lists work.
  std::string batch_id{};
  std::optional<std::int64_t> time_stamp{};
  std::optional<PaggId> pagg{};
  /// When ALPS had listed or confirmed it.
  TimePoint shown_at = kNever;
  /// Leaves time for another party to release it.
  TimePoint release_at{};
};

struct ReleasePolicy {
  std::size_t max_in_flight = 8;
  /// How long lists may fail or hang before RELEASE is sent without them.
  Duration list_patience = std::chrono::seconds{3};
  /// Between two RELEASEs for one reservation.
  Duration probe_interval = std::chrono::milliseconds{250};
  /// Asks for long lists more rarely, for a daemon whose host is busy with the same ending jobs.
  bool thrifty = false;
};

struct ReleaseProgress {
  bool accepted = false;  ///< ALPS has taken a RELEASE.
  std::optional<std::uint32_t> claims;
  std::optional<Error> last_error;
};

/// The pause between two lists. It grows with their length, which bounds their share of the CPU.
Duration list_interval(std::size_t listed, std::size_t waiting, bool thrifty = false);

class ReleaseTracker {
 public:
  struct ReleaseCall {
    ReservationId id;
    std::optional<PaggId> pagg;
    std::uint64_t serial = 0;  ///< Tells this wait from a later one for the same id.
  };

  /// What to ask now, and when to call next() again if no answer comes first.
  struct Step {
    std::vector<ReleaseCall> releases;
    bool list = false;
    TimePoint wake_at = kNever;
  };

  explicit ReleaseTracker(ReleasePolicy policy = {}) : policy_{policy} {}

  void watch(ReleaseTarget target, TimePoint now);
  void forget(ReservationId id);
  Step next(TimePoint now);

  /// True if this answer proves the reservation gone.
  bool on_release(const ReleaseCall& call, const Result<Released>& reply, TimePoint now);
  /// For the list that next() asked for. Returns what it proves gone.
  std::vector<ReservationId> on_list(const Result<Inventory>& list, TimePoint requested_at,
                                     TimePoint now);
  /// For an inventory that was fetched for another reason.
  std::vector<ReservationId> observe(const Inventory& inventory, TimePoint requested_at,
                                     TimePoint now);

  [[nodiscard]] std::size_t waiting() const { return waits_.size(); }
  /// Null unless the reservation is being waited for.
  [[nodiscard]] const ReleaseProgress* progress(ReservationId id) const;
  /// A RELEASE for this id is on its way, even if its wait has ended.
  [[nodiscard]] bool is_releasing(ReservationId id) const { return in_flight_.contains(id); }
  /// False while RELEASE probes stand in for lists.
  [[nodiscard]] bool lists_work(TimePoint now) const { return now < blind_from_; }

 private:
  using DueTimes = std::set<std::pair<TimePoint, ReservationId>>;
  /// Names one of the three queues. Unlike a plain pointer, it stays right in a copied tracker.
  using Queue = DueTimes ReleaseTracker::*;

  struct Wait {
    ReleaseTarget target;
    std::uint64_t serial = 0;
    TimePoint since;
    ReleaseProgress progress{};
    bool saw_zero_claims = false;
    Queue queue = nullptr;  ///< Null while its RELEASE is in flight.
    TimePoint due{};
  };

  void enqueue(Wait& wait, Queue queue, TimePoint due);
  void send_due(Queue queue, bool paced, TimePoint now, Step& step);
  void on_accepted(Wait& wait, const Released& reply, TimePoint now);
  bool survives(Wait& wait, const Reservation* listed, TimePoint requested_at, TimePoint now);
  [[nodiscard]] bool probes_are_cheaper() const;

  ReleasePolicy policy_;
  std::map<ReservationId, Wait> waits_;
  DueTimes unchecked_;   ///< Needs RELEASE, once a list has shown whose it is.
  DueTimes unreleased_;  ///< Needs RELEASE.
  DueTimes released_;    ///< May be asked about with another RELEASE.
  std::multiset<ReservationId> in_flight_;
  std::uint64_t last_serial_ = 0;
  TimePoint last_watch_{};
  TimePoint next_probe_{};
  bool releases_fail_ = false;

  bool list_in_flight_ = false;
  bool lists_refused_ = false;
  TimePoint next_list_{};
  TimePoint blind_from_ = kNever;
  Duration refusal_pause_{};
};

}  // namespace basil
