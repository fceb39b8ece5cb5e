#pragma once

#include <algorithm>

#include "basil/transport/clock.hpp"

namespace basil {

/// Pauses that double from `first` to `longest`. The caller keeps the last pause, starting at zero.
struct Backoff {
  Duration first;
  Duration longest;

  [[nodiscard]] constexpr Duration after(Duration last_pause) const {
    return std::clamp(2 * last_pause, first, longest);
  }
};

}  // namespace basil
