#include "select_cray/accounting/capmc.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <ctime>
#include <memory>
#include <nlohmann/json.hpp>
#include <span>

#include "basil/protocol/text.hpp"
#include "basil/transport/http_transport.hpp"

namespace select_cray {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kBatch = 1000;
constexpr std::size_t kLargestReply = std::size_t{4} << 20;
constexpr basil::Duration kTimeout = std::chrono::seconds{20};

// "2015-06-03 14:07:32.886126-05": the zone has hours only.
std::optional<double> read_time(const std::string& text) {
  std::tm fields{};
  const char* const rest = ::strptime(text.c_str(), "%Y-%m-%d %H:%M:%S", &fields);
  const std::string_view tail = rest != nullptr ? rest : "";
  const auto sign = tail.find_first_of("+-");
  if (sign == std::string_view::npos) return std::nullopt;
  const auto fraction = basil::parse_number<double>("0" + std::string{tail.substr(0, sign)});
  const auto hours = basil::parse_number<int>(tail.substr(sign + 1, 2));
  if (!fraction || !hours) return std::nullopt;
  return static_cast<double>(::timegm(&fields)) + *fraction +
         (tail[sign] == '+' ? -3600 : 3600) * *hours;
}

struct Reading : std::enable_shared_from_this<Reading> {
  Reading(basil::Clock& given_clock, basil::Transport& transport)
      : clock{given_clock}, capmc{transport} {}

  void next() {
    if (asked == nids.size()) {
      std::erase_if(nids, [this](std::uint32_t nid) { return result.samples.contains(nid); });
      if (!nids.empty() && std::exchange(repeated, true))
        result.trouble = fmt::format("CAPMC has no sample for {} nodes", nids.size());
      if (nids.empty() || !result.trouble.empty()) return done(std::move(result));
      asked = 0;
    }
    const auto batch = std::span{nids}.subspan(asked, std::min(kBatch, nids.size() - asked));
    asked += batch.size();
    const auto body = std::make_shared<std::string>();
    capmc.start(
        {Json{{"nids", std::vector(batch.begin(), batch.end())}}.dump(), clock.now() + kTimeout,
         [body](std::string_view data) { return body->append(data).size() <= kLargestReply; },
         [self = shared_from_this(), body](const basil::Result<std::string>& ending) {
           auto samples =
               ending.and_then([&](const auto&) { return read_energy_reply(*body, unix_now()); });
           if (!samples)
             return self->done({std::move(self->result.samples), samples.error().describe()});
           self->result.samples.merge(*samples);
           self->next();
         }});
  }

  basil::Clock& clock;
  basil::Transport& capmc;
  std::vector<std::uint32_t> nids;
  std::function<void(EnergyReading)> done;
  EnergyReading result;
  std::size_t asked = 0;
  bool repeated = false;
};

}  // namespace

std::unique_ptr<basil::Transport> connect_to_capmc(basil::EventLoop& loop,
                                                   const basil::Settings& settings) {
  if (settings.capmc_url.empty()) return nullptr;
  const auto url = settings.capmc_url.substr(0, settings.capmc_url.find_last_not_of('/') + 1) +
                   "/capmc/get_node_energy_counter";
  return basil::make_http_transport(loop, {url, settings.capmc_ca_cert, settings.capmc_cert,
                                           settings.capmc_key, "application/json"});
}

double unix_now() {
  return std::chrono::duration<double>{std::chrono::system_clock::now().time_since_epoch()}.count();
}

basil::Result<EnergySamples> read_energy_reply(const std::string& json, double now) {
  try {
    const auto reply = Json::parse(json);
    // HTTP 200 says only that the request arrived.
    if (reply.at("e") != 0) {
      return basil::failure(basil::Error::Kind::Refused,
                            fmt::format("CAPMC error {}: {}", reply.at("e").get<std::int64_t>(),
                                        reply.value("err_msg", "")));
    }
    EnergySamples samples;
    for (const auto& node : reply.at("nodes")) {
      const auto counter = node.find("energy_ctr");
      if (counter == node.end() || !counter->is_number_unsigned()) continue;
      const double time = read_time(node.value("time", "")).value_or(now);
      samples[node.at("nid").get<std::uint32_t>()] = {std::min(time, now),
                                                      counter->get<std::uint64_t>()};
    }
    return samples;
  } catch (const Json::exception&) {
    return basil::failure(
        basil::Error::Kind::BadReply,
        fmt::format("CAPMC's reply is unusable: '{}'", basil::printable(json, 80)));
  }
}

void read_energy(basil::Clock& clock, basil::Transport& capmc, std::vector<std::uint32_t> nids,
                 std::function<void(EnergyReading)> done) {
  const auto reading = std::make_shared<Reading>(clock, capmc);
  reading->nids = std::move(nids);
  reading->done = std::move(done);
  reading->next();
}

}  // namespace select_cray
