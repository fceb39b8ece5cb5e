// The controller at a job's end: RELEASE and apkill.
#include "tests/support/controller_site.hpp"

namespace select_cray::controller_tests {
namespace {

TEST(Controller, ReleasesSoonIfNoStepdDoes) {
  for (const auto& [fault, limit] :
       std::map<std::string, Duration>{{"false-empty", 4s},
                                       {"refuse-partial", 4s},
                                       {"ignore-partial", 4s},
                                       {"hang:method=INVENTORY:count=1", 6s}}) {
    Site site;
    site.start(7, 0);
    site.run_for(1s);
    site.fault(fault);
    site.end(7);
    EXPECT_TRUE(site.hears("finish 7", limit + 1s)) << fault;
    EXPECT_EQ(site.calls("RELEASE"), 1U) << fault;
  }
}

TEST(Controller, SendsNoReleaseWhileNoListSaysWhoseTheIdIs) {
  Site site;
  site.start(7, 0);
  site.run_for(1s);
  site.fault("hang:method=INVENTORY");
  site.end(7);
  site.run_for(1min);
  EXPECT_EQ(site.calls("RELEASE"), 0U);
  site.machine.clear_faults({});
  EXPECT_TRUE(site.hears("finish 7", 7s));
}

TEST(Controller, GetsPastAHungReleaseAndWaitsForASlowOneWithoutATimeout) {
  for (const std::string fault : {"hang:count=1", "late-reply:seconds=50"}) {
    Site site{{.apbasil_timeout = 0s}};
    site.start(7, 0, false);
    site.run_for(1s);
    site.fault(fault + ":method=RELEASE");
    site.end(7);
    EXPECT_TRUE(site.hears("finish 7", 12s)) << fault;
  }
  Site site{{.apbasil_timeout = 0s, .inventory_interval = 5s}};
  site.fault("late-reply:method=INVENTORY:seconds=50");
  site.run_for(5min);
  EXPECT_EQ(site.slurm.restrictions.closed, "");
}

TEST(Controller, SendsSigtermToTenScriptsApplicationsForEachList) {
  Site site{{.improved_release = false}, 200};
  start_applications(site, 200, true);
  for (std::uint32_t nid = 0; nid < 200; ++nid) site.end(nid + 1);
  site.run_for(2s);
  EXPECT_EQ(site.calls("RELEASE"), 200U) << "no script may start another aprun meanwhile";
  site.run_for(40s);
  EXPECT_THAT(site.apkills, testing::Contains("18 x10").Times(20));
  EXPECT_THAT(site.apkills, testing::Contains("15 x10").Times(20));
  EXPECT_THAT(site.apkills, testing::Contains("9 x10").Times(20));
  EXPECT_EQ(site.apkills.size(), 60U);
}

TEST(Controller, LetsNoApplicationWaitForSigtermPastAMinuteOrHalfOfALimit) {
  const auto terminated = [](const Site& site) {
    std::size_t count = 0;
    for (const auto& run : site.apkills)
      count += run.starts_with("15 x") ? std::stoul(run.substr(4)) : 0;
    return count;
  };
  for (const auto& [settings, limit] : std::vector<std::pair<basil::Settings, Duration>>{
           {{.improved_release = false}, 60s},
           {{.improved_release = false, .apkill_after = 20s}, 10s},
           {{.improved_release = false, .release_timeout = 20s}, 10s}}) {
    Site site{settings, 1000};
    start_applications(site, 1000, true);
    for (std::uint32_t nid = 0; nid < 1000; ++nid) site.end(nid + 1);
    site.run_for(limit - 1s);
    EXPECT_LT(terminated(site), 1000U);
    site.run_for(3s);
    EXPECT_EQ(terminated(site), 1000U);
  }
}

TEST(Controller, KillsWhatOutlivesItsJobByKillWaitAndAMarginUnlessTheSiteSaysOtherwise) {
  for (const auto& [settings, killed_after] : std::vector<std::pair<basil::Settings, Duration>>{
           {{}, 55s},
           {{.improved_release = false, .no_apid_signal_on_kill = true}, 55s},
           {{.apkill_after = 8s}, 8s},
           {{.apkill_after = 120s}, 120s}}) {
    Site site{settings};
    start_applications(site, 2, true);
    site.end(1);
    site.run_for(killed_after - 100ms);
    EXPECT_THAT(site.apkills, IsEmpty());
    site.run_for(2s);
    EXPECT_THAT(site.apkills, ElementsAre("9 x1"));
  }
  Site site{{.apkill_by_default = false}};
  start_applications(site, 1, true);
  site.end(1);
  site.run_for(10min);
  EXPECT_THAT(site.apkills, IsEmpty());
}

TEST(Controller, KillsAnOrphansApplicationsOnlyForTheSitesApkillAfter) {
  for (const auto apkill_after : {0s, 8s}) {
    Site site{{.apkill_after = apkill_after, .orphan_action = basil::OrphanAction::Release}};
    site.machine.confirm(site.machine.reserve({"olga", "99", {{.nids = {{0}}}}}, {}).id, 5);
    site.machine.launch({{}, {5}, {{}}});
    site.run_for(10min);
    EXPECT_EQ(site.calls("RELEASE"), 1U);
    EXPECT_EQ(site.apkills.empty(), apkill_after == 0s);
  }
}

// The login node gets through the jobs at an even pace. The last job's step daemon was killed.
TEST(Controller, KillsOnlyWhatTheLoginNodeLeavesOfAThousandCancelledJobs) {
  struct Burst {
    Duration kill_wait, per_job, killed_by;
  };
  for (const auto& [kill_wait, per_job, killed_by] :
       {Burst{30s, 45ms, 60s}, Burst{30s, 75ms, 82s}, Burst{2s, 45ms, 58s}}) {
    Site site{{}, 1000};
    site.kill_wait = kill_wait;
    site.restart();
    start_applications(site, 1000, true);
    std::vector<std::pair<mock_alps::ResId, mock_alps::Apid>> running;
    for (const auto& [id, reservation] : site.machine.reservations())
      running.emplace_back(id, reservation.claims.front().apid);
    running.pop_back();
    for (std::uint32_t nid = 0; nid < 1000; ++nid) site.end(nid + 1);
    for (const auto& [id, apid] : running) {
      site.run_for(per_job);
      site.machine.release(id, {}, {});
      site.machine.application_ended(apid, false);
    }
    EXPECT_THAT(site.apkills, IsEmpty());
    site.run_for(killed_by - 999 * per_job);
    EXPECT_THAT(site.apkills, ElementsAre("9 x1"));
  }
}

// Nothing else signals an salloc's applications, so none of them waits.
TEST(Controller, BatchesApkillAndSlurmsLocksForManySallocs) {
  Site site{{}, 200};
  start_applications(site, 200, false);
  for (std::uint32_t nid = 1; nid < 200; ++nid) site.end(nid + 1);
  site.run_for(35s);
  EXPECT_THAT(site.apkills, ElementsAre("18 x199", "15 x199", "9 x199"));
  EXPECT_LE(site.process->most_at_once, 8U);
  EXPECT_EQ(site.service.statistics().full_inventories, 1U);

  site.slurm.write_locks = 0;
  site.machine.restart({}, true);
  site.run_for(2s);
  EXPECT_THAT(site.slurm.calls, testing::Contains(HasSubstr("finish")).Times(199));
  EXPECT_EQ(site.slurm.write_locks, 4U) << "50 jobs for each";
}

TEST(Controller, GivesStepDaemonsLongerToReleaseWhenManyJobsEndTogether) {
  Site site{{}, 200};
  for (std::uint32_t nid = 0; nid < 200; ++nid) site.start(nid + 1, nid);
  site.run_for(1s);
  for (std::uint32_t nid = 0; nid < 200; ++nid) site.end(nid + 1);
  site.run_for(15900ms);
  EXPECT_EQ(site.calls("RELEASE"), 0U);
  site.run_for(4s);
  EXPECT_EQ(site.calls("RELEASE"), 200U);
  EXPECT_THAT(site.slurm.calls, testing::Contains(HasSubstr("finish")).Times(200));
}

// The test releases as the step daemons would, and those are not counted as calls.
TEST(Controller, LeavesALongBurstToTheLoginNodeOnlyWhileThatKeepsFinishingJobs) {
  constexpr std::uint32_t kJobs = 2075;
  for (const std::uint32_t finished : {kJobs, 1200U}) {
    Site site{{}, kJobs};
    for (std::uint32_t nid = 0; nid < kJobs; ++nid) site.start(nid + 1, nid);
    site.run_for(30s);
    std::vector<mock_alps::ResId> ids;
    for (const auto& [id, reservation] : site.machine.reservations()) ids.push_back(id);
    ASSERT_EQ(ids.size(), kJobs);
    for (const auto id : ids) site.machine.confirm(id, id);
    for (std::uint32_t nid = 0; nid < kJobs; ++nid) site.end(nid + 1);
    for (std::uint32_t index = 0; index < finished; ++index) {
      site.run_for(110ms);
      site.machine.release(ids[index], {}, {});
    }
    EXPECT_EQ(site.calls("RELEASE"), 0U);
    site.run_for(20s);
    EXPECT_EQ(site.calls("RELEASE"), kJobs - finished);
  }
}

TEST(Controller, ReleasesInTimeForApkillAfterAndReleaseTimeoutWhenManyJobsEndTogether) {
  for (const auto& settings :
       {basil::Settings{.apkill_after = 8s}, basil::Settings{.release_timeout = 8s}}) {
    Site site{settings, 200};
    for (std::uint32_t nid = 0; nid < 200; ++nid) site.start(nid + 1, nid);
    site.run_for(1s);
    for (std::uint32_t nid = 0; nid < 200; ++nid) site.end(nid + 1);
    site.run_for(3900ms);
    EXPECT_EQ(site.calls("RELEASE"), 0U);
    site.run_for(4s);
    EXPECT_EQ(site.calls("RELEASE"), 200U);
  }
}

TEST(Controller, ListsNoMoreOftenForTwoHundredWaitingJobsThanForThree) {
  const auto lists_for = [](std::uint32_t jobs) {
    Site site{{}, jobs};
    for (std::uint32_t nid = 0; nid < jobs; ++nid) site.start(nid + 1, nid);
    site.run_for(1s);
    site.fault("transient:method=RELEASE");
    for (std::uint32_t nid = 0; nid < jobs; ++nid) site.end(nid + 1);
    site.run_for(30s);
    EXPECT_LE(site.calls("RELEASE"), 30U * 20);
    return site.calls("QUERY");
  };
  EXPECT_LE(lists_for(200), lists_for(3));
}

TEST(Controller, ReleasesAReserveThatLandsAfterItsJobHasFinished) {
  Site site;
  site.fault("latency:method=RESERVE:seconds=30:count=1");
  site.start(7, 0);
  site.run_for(1s);
  site.end(7);
  ASSERT_TRUE(site.hears("finish 7", 20s));
  ASSERT_TRUE(site.run_until([&] { return !site.machine.reservations().empty(); }));
  EXPECT_TRUE(site.run_until([&] { return site.machine.reservations().empty(); }, 61s));
}

TEST(Controller, AdoptsNothingThatTheLastControllersReleaseMayStillHit) {
  Site site;
  site.fault("late-reply:method=RESERVE:seconds=5:count=1");
  site.start(7, 0);
  site.run_for(1s);
  site.restart();
  EXPECT_FALSE(site.hears("launch 7", 9900ms));
  EXPECT_TRUE(site.hears("launch 7", 2s));
  EXPECT_EQ(site.calls("RESERVE"), 1U);
}

// ALPS forgot the reservation in which the script ran, and has yet to list the one that replaced
// it.
TEST(Controller, TakesNoReplacementForGoneBecauseTheScriptSucceeded) {
  Site site;
  site.start(7, 0);
  site.run_for(5s);
  site.machine.restart({}, true);
  site.fault("invisible:seconds=2");
  site.gate.check_reservation(JobId{7});
  ASSERT_TRUE(site.run_until([&] { return !site.machine.reservations().empty(); }, 2s));
  site.run_for(100ms);
  site.slurm.jobs.at(JobId{7}).script_succeeded = true;
  site.end(7);
  ASSERT_TRUE(site.hears("finish 7", 10s));
  EXPECT_THAT(site.machine.reservations(), IsEmpty());
}

TEST(Controller, DoesNotTakeAnotherUsersReservationForAStrayOfAJobWithTheSameId) {
  Site site{{.inventory_interval = 5s}};
  site.slurm.jobs[JobId{7}] = {Phase::Pending, 1001};
  site.occupy(2, "7");
  site.run_for(10min);
  EXPECT_EQ(site.calls("RELEASE"), 0U);
  EXPECT_THAT(site.slurm.restrictions.withheld, ElementsAre(NodeId{2}));
  EXPECT_EQ(site.slurm.restrictions.closed, "");
}

TEST(Controller, ReleasesUnderTheFirstReleasesTicketWhateverNameTheReservationHas) {
  Site site;
  const auto id = site.occupy(0, "7");
  site.slurm.jobs[JobId{7}] = {
      Phase::Running, 1001, true, node_ids({0}),
      select_cray::read_ticket(fmt::format("ALPS/1 reservation={} basil=1.2", id.value()))};
  site.restart();
  site.run_for(1min);
  EXPECT_THAT(site.slurm.restrictions.withheld, IsEmpty());
  site.end(7);
  EXPECT_TRUE(site.hears("finish 7", 5s));
  EXPECT_THAT(site.machine.reservations(), IsEmpty());
}

TEST(Controller, ReleasesAFinishedJobsReservationFromTheFirstInventory) {
  Site site{{.inventory_interval = 1h}};
  site.slurm.jobs[JobId{7}] = {Phase::Over, 1000};
  site.machine.reserve({"ines", "7", {{.nids = {{0}}}}}, {});
  site.name_delay = 20ms;
  site.restart();
  EXPECT_TRUE(site.run_until([&] { return site.machine.reservations().empty(); }, 2s));
}

}  // namespace
}  // namespace select_cray::controller_tests
