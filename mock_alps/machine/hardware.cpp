#include "mock_alps/machine/hardware.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mock_alps {
namespace {

constexpr std::uint64_t pages_of(std::uint64_t gib) { return gib * 1024 * 1024 / Shape::kPageKb; }

Shape shape_of(const std::string& model) {
  if (model == "xe6") return {2, 2, 4, 2, pages_of(32), 2300};
  if (model == "xk7") return {1, 2, 4, 2, pages_of(32), 2200, {{"Tesla_K20X", 6144, 732}}};
  if (model == "xc40") return {2, 1, 16, 2, pages_of(128), 2300};
  if (model == "knl") return {1, 1, 68, 4, pages_of(96), 1400, {}, {}, 16384};
  throw UsageError{fmt::format("unknown machine '{}'; use xe6, xk7, xc40 or knl", model)};
}

// Cabinet and row, chassis, slot, node.
std::string position_of(Nid nid) {
  const auto cabinet = nid / 192;
  return fmt::format("c{}-{}c{}s{}n{}", cabinet % 12, cabinet / 12, nid / 64 % 3, nid / 4 % 16,
                     nid % 4);
}

}  // namespace

EnergyMeter::Point EnergyMeter::at(Time when) const {
  if (history_.empty()) return {when};
  const auto after = std::ranges::upper_bound(history_, when, {}, &Point::time);
  if (after == history_.begin()) return *after;
  const auto& last = *std::prev(after);
  const double used = last.watts * in_seconds(when - last.time);
  return {when, last.watts, last.counter + used, last.total + used};
}

void EnergyMeter::record(const Point& point) {
  constexpr std::size_t kRemembered = 256;
  if (history_.size() == kRemembered) history_.erase(history_.begin());
  history_.push_back(point);
}

void EnergyMeter::set_watts(Time now, double watts) {
  constexpr double kSinceBoot = 1'000'000;
  auto point = at(now);
  if (history_.empty()) point.counter = kSinceBoot;
  point.watts = watts;
  record(point);
}

void EnergyMeter::reset(Time now) {
  auto point = at(now);
  point.counter = 0;
  record(point);
}

std::vector<Node> build_nodes(const std::string& machine, std::size_t count,
                              std::size_t interactive) {
  std::vector<Node> nodes;
  const auto add = [&nodes](const std::shared_ptr<const Shape>& shape, std::size_t more,
                            const char* role) {
    if (more > kMostNodes - nodes.size()) {
      throw UsageError{fmt::format("the mock has at most {} nodes", kMostNodes)};
    }
    for (; more > 0; --more) {
      const auto nid = static_cast<Nid>(nodes.size());
      nodes.push_back({nid, position_of(nid), shape, role});
    }
  };

  const auto parts = fields_of(machine, ',');
  std::shared_ptr<const Shape> shape;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const auto words = fields_of(parts[index], ':');
    const auto share = (count + parts.size() - 1 - index) / parts.size();
    const auto number = words.size() == 1 ? share : to_number<std::size_t>(words.back());
    if (words.size() > 2 || !number) {
      throw UsageError{fmt::format("'{}' is not MODEL or MODEL:COUNT", parts[index])};
    }
    shape = std::make_shared<const Shape>(shape_of(words.front()));
    add(shape, *number, "BATCH");
  }
  add(shape, interactive, "INTERACTIVE");
  return nodes;
}

}  // namespace mock_alps
