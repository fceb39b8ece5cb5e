// All of accounting against the mock's machine, on a virtual clock.
#pragma once

#include <fmt/format.h>

#include "basil/client/procedures.hpp"
#include "mock_alps/wire/capmc.hpp"
#include "mock_alps/wire/rur.hpp"
#include "select_cray/accounting/accounting.hpp"
#include "tests/support/fake_storage.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/virtual_alps.hpp"

namespace select_cray::accounting_tests {

using namespace testing_support;
namespace fs = std::filesystem;

struct VirtualCapmc final : basil::Transport {
  VirtualCapmc(VirtualProcess& caller, mock_alps::Machine& measured)
      : process{caller}, machine{measured} {}

  void start(basil::Exchange exchange) override {
    process.call_after(5ms, [this, exchange = std::move(exchange)] {
      const auto answer = mock_alps::energy_counters(machine, exchange.request);
      if (answer.http_status != 200)
        return exchange.on_done(basil::failure(basil::Error::Kind::BadReply, "HTTP error"));
      exchange.on_data(answer.text);
      exchange.on_done(std::string{});
    });
  }

  VirtualProcess& process;
  mock_alps::Machine& machine;
};

enum class Source : std::uint8_t { Lists, Capmc, Rur };

struct AccountedSite : VirtualAlps {
  explicit AccountedSite(Source given, std::size_t nodes = 4, mock_alps::Rules rules = {})
      : VirtualAlps{tiny_nodes(nodes), rules}, source{given} {
    if (source == Source::Rur) {
      settings.rur_log = scratch.write("rur.log", "");
      fs::permissions(settings.rur_log, fs::perms{0644});
      machine.on_claim_ended = [this](const auto& application, const auto& reservation) {
        std::ofstream{settings.rur_log, std::ios::app} << mock_alps::rur_records(
            machine, application, reservation, mock_alps::RurSpelling::Dictionaries);
      };
    }
    run_for(5s);
    restart();
  }

  [[nodiscard]] double now() const { return machine.unix_time(clock.now()); }

  void restart() {
    accounting.reset();
    client.reset();
    process.emplace(*this);
    capmc.emplace(*process, machine);
    client.emplace(*process, *process, basil::ClientOptions{});
    accounting.emplace(
        client->clock(), [this](Severity, const std::string& text) { logged.push_back(text); },
        settings,
        AccountingOptions{scratch / "state",
                          storage,
                          [this](auto done) { basil::list_reservations(*client, std::move(done)); },
                          [](std::uint32_t) { return "root"; },
                          source == Source::Capmc ? &*capmc : nullptr,
                          {},
                          [this] { return now(); },
                          [this](const auto& write) { ++writes, write(); },
                          [](const auto& read) { read(); }});
  }

  /// The job's id is also its pagg id, and a hundredth of its db_index.
  mock_alps::ResId start(std::uint32_t job, const std::vector<mock_alps::Nid>& nids) {
    const mock_alps::Demand demand{static_cast<std::uint32_t>(nids.size()), 2, 1, 0, 0, nids};
    const auto id = machine.reserve({"root", std::to_string(job), {demand}}, {}).id;
    machine.confirm(id, job);
    Attempt attempt{.job = job,
                    .reservation = id,
                    .start = now(),
                    .records = {{.db_index = job * 100ULL, .start = std::floor(now())}}};
    attempt.nodes.reserve(nids.size());
    for (const auto nid : nids) attempt.nodes.push_back({nid});
    accounting->follow(attempt, {});
    return id;
  }
  mock_alps::Apid aprun(std::uint32_t job,
                        const mock_alps::Demand& program = {.command = "a.out"}) {
    return machine.launch({{}, {job}, {program}}).apid;
  }
  void end(std::uint32_t job) { accounting->end(JobId{job}, now()); }
  [[nodiscard]] std::uintmax_t journal_size() const {
    return fs::file_size(scratch / "state/journal");
  }

  Source source;
  Scratch scratch;
  basil::Settings settings;
  FakeStorage storage;
  std::vector<std::string> logged;
  std::size_t writes = 0;
  std::optional<VirtualProcess> process;
  std::optional<VirtualCapmc> capmc;
  std::optional<basil::Client> client;
  std::optional<Accounting> accounting;
};

}  // namespace select_cray::accounting_tests
