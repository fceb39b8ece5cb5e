#pragma once

#include <algorithm>

#include "basil/protocol/messages.hpp"

namespace basil {

/// Names one reservation. The id alone does not, because ALPS reuses ids.
struct ReservationKey {
  ReservationId id;
  std::string batch_id{};  ///< Empty if unknown, and likewise the next two.
  std::string user{};
  std::optional<std::int64_t> time_stamp{};
  bool operator==(const ReservationKey&) const = default;
};

inline ReservationKey key_of(const Reservation& listed) {
  return {listed.id, listed.batch_id, listed.user, listed.time_stamp};
}

/// True unless the keys differ in a part that both know.
inline bool same_reservation(const ReservationKey& left, const ReservationKey& right) {
  const auto agree = [](const std::string& one, const std::string& other) {
    return one.empty() || other.empty() || one == other;
  };
  return left.id == right.id && agree(left.batch_id, right.batch_id) &&
         agree(left.user, right.user) &&
         (!left.time_stamp || !right.time_stamp || left.time_stamp == right.time_stamp);
}

/// The reservation that has this id in the list, if any has.
inline std::optional<ReservationKey> holder_of(ReservationId id, const Inventory& list) {
  const auto listed = std::ranges::find(list.reservations, id, &Reservation::id);
  return listed == list.reservations.end() ? std::nullopt : std::optional{key_of(*listed)};
}

}  // namespace basil
