// What accounting keeps across a restart.
#include "tests/support/accounted_site.hpp"

namespace select_cray::accounting_tests {
namespace {

TEST(Accounting, MovesFilesOfVersionOneIntoTheJournalWithTheirEnergy) {
  AccountedSite site{Source::Capmc};
  site.accounting.reset();
  fs::create_directory(site.scratch / "state");
  const auto old_file = site.scratch.write(
      "state/7.0.json",
      fmt::format(
          R"({{"db_index":700,"end":0.0,"energy_owed":true,"gid":0,"interval":30.0,"job":7,"nodes":[{{"counter":1000200,)"
          R"("first_sampled_at":{0},"joules":5000.0,"measured":50.0,"nid":0,"sampled_at":{1}}}],"number":0,)"
          R"("reservation":3,"start":{0},"tres":"1=4","uid":0,"user":"root","version":1}})",
          1.7e9 - 48, 1.7e9 + 2));
  site.scratch.write("state/8.0.json", "{");
  site.restart();
  site.run_for(5s);
  EXPECT_FALSE(fs::exists(old_file));
  EXPECT_TRUE(fs::exists(site.scratch / "state/8.0.json.damaged"));
  site.restart();
  site.end(7);
  site.run_for(5s);
  EXPECT_EQ(site.storage.energy.at(700), 5800U);
  EXPECT_EQ(site.storage.comments[7], "ALPS/1 reservation=3");
}

TEST(Accounting, TakesFromSlurmsJobsWhatItsJournalLacks) {
  AccountedSite site{Source::Capmc};
  site.start(7, {0});
  site.run_for(10s);
  const Attempt missed{.job = 8, .start = site.now(), .records = {{800}}, .nodes = {{1}}};
  site.restart();
  site.accounting->reconcile({{{missed}}, {JobId{8}}, {{JobId{7}, site.now()}}});
  site.run_for(20s);
  site.end(8);
  site.run_for(5s);
  EXPECT_EQ(site.storage.energy.at(700), 1000U);
  EXPECT_EQ(site.storage.energy.at(800), 2000U);
}

TEST(Accounting, BelievesASwitchInThatSlurmHasYetToHearOf) {
  AccountedSite site{Source::Capmc};
  site.start(7, {0});
  site.run_for(10s);
  const Attempt in_slurm{.job = 7, .records = {{700}}, .metered_from = site.now()};
  site.accounting->set_suspended(JobId{7}, true, site.now());
  site.run_for(10s);
  site.accounting->set_suspended(JobId{7}, false, site.now());
  site.accounting->reconcile({{{.attempt = in_slurm, .switched_out = true}}, {JobId{7}}});
  site.run_for(10s);
  site.end(7);
  site.run_for(5s);
  EXPECT_EQ(site.storage.energy.at(700), 2000U);
}

TEST(Accounting, LosesOnlyTheDamagedLinesOfItsJournal) {
  AccountedSite site{Source::Capmc};
  site.start(7, {0});
  site.run_for(10s);
  site.accounting.reset();
  std::ofstream{site.scratch / "state/journal", std::ios::app} << "{\"attempt\":3}\n{\"atte";
  site.restart();
  EXPECT_THAT(site.logged,
              ElementsAre(HasSubstr("kept as " + site.scratch / "state/journal.damaged")));
  site.end(7);
  site.run_for(5s);
  EXPECT_EQ(site.storage.energy.at(700), 1000U);

  site.accounting.reset();
  site.scratch.write("state/journal", "{\"version\":4}\n");
  site.restart();
  EXPECT_THAT(site.logged.back(), HasSubstr("later version"));
}

}  // namespace
}  // namespace select_cray::accounting_tests
