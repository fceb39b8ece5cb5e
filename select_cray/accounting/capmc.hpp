#pragma once

#include <functional>
#include <memory>

#include "basil/config/settings.hpp"
#include "basil/transport/event_loop.hpp"
#include "basil/transport/transport.hpp"
#include "select_cray/accounting/attempt.hpp"

namespace select_cray {

/// Null unless CapmcURL is set.
std::unique_ptr<basil::Transport> connect_to_capmc(basil::EventLoop& loop,
                                                   const basil::Settings& settings);

/// `now` stands in for a sample's time if that is unreadable or in the future.
basil::Result<EnergySamples> read_energy_reply(const std::string& json, double now);

struct EnergyReading {
  EnergySamples samples;
  std::string trouble;  ///< Empty if every node answered.
};

/// Asks CAPMC for these nodes' counters, a batch at a time, and once more for those it leaves out.
void read_energy(basil::Clock& clock, basil::Transport& capmc, std::vector<std::uint32_t> nids,
                 std::function<void(EnergyReading)> done);

double unix_now();

}  // namespace select_cray
