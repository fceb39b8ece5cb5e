// What accounting records of apruns and of srun's steps.
#include "tests/support/accounted_site.hpp"

namespace select_cray::accounting_tests {
namespace {

TEST(Accounting, MakesAStepOfEachListedAprunAndNeverCallsItsEndASuccess) {
  AccountedSite site{Source::Lists};
  const auto id = site.start(7, {0, 1, 2});
  const auto first = site.aprun(7, {.width = 3, .per_node = 2, .command = "solver"});
  const auto started = static_cast<std::int64_t>(site.now());
  site.run_for(3s);
  const auto& steps = site.storage.steps[7];
  EXPECT_EQ(std::tie(steps.at(0).command, steps.at(0).width, steps.at(0).nodes, steps.at(0).start,
                     steps.at(0).end),
            std::tuple("solver", 3U, 2U, started, 0));
  site.restart();
  site.machine.application_ended(first, false);
  site.aprun(7);
  site.run_for(3s);
  site.end(7);
  site.run_for(3s);
  ASSERT_EQ(steps.size(), 2U);
  EXPECT_NEAR(static_cast<double>(steps.at(0).end - started), 3, 1);
  EXPECT_EQ(steps.at(1).end - started, 6);
  EXPECT_EQ(steps.at(0).status(), std::nullopt);
  EXPECT_EQ(site.storage.comments[7], fmt::format("ALPS/1 reservation={}", id));
  EXPECT_THAT(site.storage.energy, IsEmpty());
}

TEST(Accounting, ListsAsOftenForManyJobsAsForOne) {
  const auto lists = [](std::uint32_t jobs) {
    AccountedSite site{Source::Lists, jobs};
    for (std::uint32_t job = 1; job <= jobs; ++job) site.start(job, {job - 1});
    site.run_for(20s);
    return site.calls("QUERY");
  };
  EXPECT_LE(lists(200), lists(1));
}

TEST(Accounting, RecordsTenThousandAprunsAtACostThatGrowsWithTheirNumber) {
  const auto costs = [](std::size_t count) {
    AccountedSite site{Source::Rur};
    site.start(7, {0});
    std::uintmax_t written = 0;
    for (std::size_t done = 1; done <= count; ++done) {
      const auto apid = site.aprun(7);
      const auto before = done > 10 ? site.journal_size() : 0;
      site.run_for(20ms);
      site.machine.application_ended(apid, false);
      if (const auto after = done >= 10 ? site.journal_size() : 0; after != before)
        written += after > before ? after - before : after;
    }
    site.end(7);
    site.run_for(5s);
    EXPECT_EQ(site.storage.steps[7].size(), count);
    EXPECT_NEAR(static_cast<double>(site.storage.energy.at(700).value()),
                6.0 * static_cast<double>(count), 1);
    EXPECT_LE(site.storage.steps_sent, count * 11 / 10);
    return written;
  };
  // Twice the apruns would take four times the bytes if each write repeated the earlier ones.
  EXPECT_LE(costs(10'000), costs(5000) * 5 / 2);
}

TEST(Accounting, KeepsNoMoreStepsThanSlurmAllowsAndStillAddsUpTheEnergy) {
  AccountedSite site{Source::Rur};
  site.storage.max_step_count = 3;
  site.start(7, {0});
  for (int count = 0; count < 5; ++count) {
    const auto apid = site.aprun(7);
    site.run_for(1s);
    site.machine.application_ended(apid, false);
  }
  site.end(7);
  site.run_for(5s);
  EXPECT_EQ(site.storage.steps[7].size(), 3U);
  EXPECT_EQ(site.storage.energy.at(700), 1500U);
}

TEST(Accounting, NumbersStepsInOrderWhenAListShowsTheNextOneBeforeTheLogIsRead) {
  for (auto delay = 0ms; delay < 2s; delay += 50ms) {
    AccountedSite site{Source::Rur};
    site.start(7, {0});
    site.run_for(delay);
    const auto first = site.aprun(7);
    site.machine.application_ended(first, false);
    const auto second = site.aprun(7);
    site.run_for(5s);
    ASSERT_EQ(site.storage.steps[7].size(), 2U);
    EXPECT_EQ(site.storage.steps[7][0].apid, first) << delay.count();
    EXPECT_EQ(site.storage.steps[7][1].apid, second) << delay.count();
  }
}

TEST(Accounting, TakesALateRecordOnlyFromTheJobsOwnerAndOnlyOnce) {
  AccountedSite site{Source::Rur};
  site.start(7, {0});
  site.end(7);
  site.run_for(2min);
  for (const char* const line :
       {"uid: 5, apid: 1, jobid: 7, cmdname: a, plugin:energy ['energy_used', 1]\n",
        "uid: 0, apid: 2, jobid: 7.sdb, cmdname: a, plugin:energy ['energy_used', 20]\n",
        "uid: 0, apid: 2, jobid: 7.sdb, cmdname: a, plugin:energy ['energy_used', 300]\n"}) {
    std::ofstream{site.settings.rur_log, std::ios::app} << line;
    site.restart();
    site.run_for(5s);
  }
  EXPECT_EQ(site.storage.steps[7].size(), 1U);
  EXPECT_EQ(site.storage.energy.at(700), 20U);
}

TEST(Accounting, PassesOverARecordFromBeforeTheJobWhateverItsApid) {
  AccountedSite site{Source::Rur};
  site.start(7, {0});
  const auto apid = site.aprun(7);
  site.run_for(3s);
  std::ofstream{site.settings.rur_log, std::ios::app} << fmt::format(
      "uid: 0, apid: 5, jobid: 7, cmdname: old, plugin:energy ['energy_used', 5000]\n"
      "uid: 0, apid: {0}, jobid: 7, cmdname: old, plugin:energy ['energy_used', 6000]\n"
      "uid: 0, apid: 5, jobid: 7, cmdname: old, plugin:timestamp {1}\n"
      "uid: 0, apid: {0}, jobid: 7, cmdname: old, plugin:timestamp {1}\n"
      "2023-11-14T23:10:00.5+01:00 RUR uid: 0, apid: 6, jobid: 7, cmdname: old, plugin:energy "
      "['energy_used', 7000]\n",
      apid, "APP_START 2023-11-14T22:09:00UTC APP_STOP 2023-11-14T22:10:00UTC");
  site.machine.application_ended(apid, false);
  site.end(7);
  site.run_for(5s);
  EXPECT_EQ(site.storage.steps[7].size(), 1U);
  EXPECT_EQ(site.storage.energy.at(700), 900U);
}

TEST(Accounting, GivesPlainAprunsTheIdsThatSrunHasLeftAndAddsEnergyToItsSteps) {
  AccountedSite site{Source::Rur};
  site.start(7, {0});
  auto& slurms_next_id = site.storage.next_step_ids[{7, 0}];
  const auto run = [&](const char* command) {
    const auto apid = site.aprun(7, {.command = command});
    site.run_for(3s);
    site.machine.application_ended(apid, false);
    return apid;
  };
  const SrunStep step{
      .id = slurms_next_id++, .name = "ocean", .tasks = 1, .usage = TasksUsage{.user_us = 5}};
  site.accounting->note_step(JobId{7}, run("cray-task"), step);
  run("plain");
  slurms_next_id += 3;
  run("cray-task");  // It serves three steps that share the node.
  site.run_for(1s);

  // slurmctld comes back with an older state.
  slurms_next_id = 0;
  site.restart();
  site.run_for(1s);
  EXPECT_EQ(slurms_next_id, 2U);
  site.accounting->note_step_ids(JobId{7}, 5);
  const auto last = run("last");
  site.end(7);
  site.run_for(15s);

  std::map<std::uint32_t, std::string> names;
  for (const auto& [id, aprun] : site.storage.steps[7]) names[id] = aprun.command;
  EXPECT_EQ(names.at(0), "ocean");
  EXPECT_EQ(names.at(1), "plain");
  EXPECT_EQ(site.storage.steps[7].at(5).apid, last);
  EXPECT_EQ(names.size(), 3U);
  const auto& recorded = site.storage.steps[7].at(0);
  EXPECT_EQ(recorded.srun, step);
  EXPECT_EQ(site.storage.energy.at(700), 4 * recorded.joules.value());
}

TEST(Accounting, LeavesOutWhatRurMeasuredAcrossASuspension) {
  AccountedSite site{Source::Rur};
  site.start(7, {0});
  for (const bool suspended : {false, true}) {
    const auto apid = site.aprun(7);
    site.run_for(2s);
    site.accounting->set_suspended(JobId{7}, suspended, site.now());
    site.run_for(2s);
    site.accounting->set_suspended(JobId{7}, false, site.now());
    site.machine.application_ended(apid, false);
  }
  site.end(7);
  site.run_for(5s);
  EXPECT_EQ(site.storage.energy.at(700), 1200U);
  EXPECT_THAT(site.storage.comments[7], HasSubstr("incomplete: 1 of 2 apruns"));
}

}  // namespace
}  // namespace select_cray::accounting_tests
