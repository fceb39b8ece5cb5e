// Single stories that the simulation's invariants do not tell.
#include "select_cray/core/controller.hpp"

#include <fmt/format.h>

#include "basil/protocol/node_list.hpp"
#include "select_cray/shape/job_shape.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/recording_scheduler.hpp"
#include "tests/support/virtual_alps.hpp"

namespace select_cray {
namespace {

using namespace testing_support;
using testing::Contains;

struct Site : VirtualAlps {
  explicit Site(const basil::Settings& settings = {}, std::uint32_t nodes = 4,
                mock_alps::Rules rules = {})
      : VirtualAlps{tiny_nodes(nodes), rules},
        controller{client,
                   slurm,
                   [this](int signal, const auto& applications, auto done) {
                     apkills.push_back(fmt::format("{} x{}", signal, applications.size()));
                     clock.call_after(1ms, done);
                   },
                   {settings, node_ids({0, 1, 2, 3}), 30s}} {
    run_for(1s);
  }

  void start(std::uint32_t job, std::uint32_t nid) {
    slurm.facts[JobId{job}] = {"ines", true, {}, node_ids({nid})};
    controller.job_starting({JobId{job}, "ines", node_ids({nid}), {}, {{NodeId{nid}, 2, 2}}});
  }
  void end(std::uint32_t job, std::uint32_t nid) {
    controller.job_ended({JobId{job}, "ines", node_ids({nid})});
  }

  VirtualProcess process{*this};
  basil::Client client{process, process, {.timeout = 10s}};
  RecordingScheduler slurm;
  std::vector<std::string> apkills;
  Controller controller;
};

TEST(Controller, ReleasesWithinFiveSecondsIfNoStepdDoes) {
  for (const std::string fault : {"false-empty", "refuse-partial", "hang:method=INVENTORY"}) {
    Site site;
    site.start(7, 0);
    site.run_for(1s);
    site.fault(fault);
    site.end(7, 0);
    EXPECT_TRUE(site.run_until([&] { return site.machine.reservations().empty(); }, 5s)) << fault;
  }
}

TEST(Controller, BatchesApkillForManyJobsAndLeavesOutThePlaceholders) {
  Site site{{.improved_release = false}, 200};
  for (std::uint32_t nid = 0; nid < 200; ++nid) site.start(nid + 1, nid);
  site.run_for(1s);
  for (const auto& [id, reservation] : site.machine.reservations()) {
    site.machine.confirm(id, id);
    site.machine.launch({{}, {id}, {{}}});
  }
  for (std::uint32_t nid = 1; nid < 200; ++nid) site.end(nid + 1, nid);
  site.run_for(35s);
  EXPECT_THAT(site.apkills, ElementsAre("18 x199", "15 x199", "9 x199"));
  EXPECT_LE(site.process.most_at_once, 8U);
  EXPECT_EQ(site.service.statistics().full_inventories, 1U);
}

TEST(Controller, BacksOffFromTransientRefusalsWithoutFetchingInventories) {
  Site site{{.inventory_interval = 1h}};
  site.fault("transient:method=RESERVE");
  site.start(7, 0);
  site.run_for(5min);
  EXPECT_LE(site.calls("RESERVE"), 16U);
  EXPECT_EQ(site.service.statistics().full_inventories, 1U);
  site.machine.clear_faults({});
  site.run_for(40s);
  EXPECT_THAT(site.slurm.calls, Contains("launch 7"));
}

TEST(Controller, ReleasesAReserveThatLandsAfterItsJobHasFinished) {
  Site site;
  site.fault("latency:method=RESERVE:seconds=30:count=1");
  site.start(7, 0);
  site.end(7, 0);
  site.run_for(20s);
  ASSERT_THAT(site.slurm.calls, Contains("finish 7"));
  site.slurm.facts[JobId{7}] = {"ines"};
  ASSERT_TRUE(site.run_until([&] { return !site.machine.reservations().empty(); }));
  EXPECT_TRUE(site.run_until([&] { return site.machine.reservations().empty(); }, 61s));
}

TEST(Controller, DoesNotTakeAnotherUsersReservationForAStrayOfAJobWithTheSameId) {
  Site site{{.inventory_interval = 5s}};
  site.slurm.facts[JobId{7}] = {"olga"};
  site.occupy(2, "7");
  site.run_for(10min);
  EXPECT_EQ(site.calls("RELEASE"), 0U);
  EXPECT_THAT(site.slurm.restrictions.withheld, ElementsAre(NodeId{2}));
  EXPECT_EQ(site.slurm.restrictions.closed, "");
}

TEST(Controller, NeverSwitchesAReservationWhoseIdIsAnothersNow) {
  Site site;
  const auto id = site.occupy(0, "8");
  site.controller.running_jobs().switch_job(JobId{7}, id, basil::SwitchAction::Out);
  site.run_for(1s);
  EXPECT_EQ(site.calls("SWITCH"), 0U);
  EXPECT_THAT(site.slurm.calls, Contains(HasSubstr("it no longer exists")));
}

TEST(Controller, DrainsNothingOnAnInventoryThatItCannotUse) {
  Site site{{.inventory_interval = 5s}};
  site.fault("cut-off");
  site.run_for(1min);
  EXPECT_THAT(site.slurm.restrictions.closed, HasSubstr("cut off"));
  EXPECT_THAT(site.slurm.restrictions.drains, IsEmpty());
}

}  // namespace
}  // namespace select_cray
