#pragma once

#include <compare>
#include <cstdint>

namespace basil {

/// A number that cannot be mistaken for another kind of id.
template <class Tag, class Rep>
class Id {
 public:
  using Value = Rep;

  constexpr Id() = default;
  constexpr explicit Id(Rep value) : value_{value} {}
  [[nodiscard]] constexpr Rep value() const { return value_; }
  friend constexpr auto operator<=>(Id, Id) = default;

 private:
  Rep value_{};
};

using ReservationId = Id<struct ReservationTag, std::uint32_t>;
using NodeId = Id<struct NodeTag, std::uint32_t>;
using ApplicationId = Id<struct ApplicationTag, std::uint64_t>;
/// Names the processes that may use a reservation. Here it is a session id.
using PaggId = Id<struct PaggTag, std::uint64_t>;

}  // namespace basil
