// What accounting records of a job: its energy and its reservation's id.
#include <random>

#include "tests/support/accounted_site.hpp"

namespace select_cray::accounting_tests {
namespace {

// Jobs take turns on two nodes, by ending and by being suspended, while things fail.
class Turns {
 public:
  explicit Turns(unsigned seed) : random_{seed} {
    if (chance(50)) site.fault(fmt::format("stale:method=CAPMC:seconds={}", 1 + random_() % 25));
  }

  void play() {
    for (int move = 0; move < 40; ++move) {
      site.run_for(std::chrono::milliseconds{chance(30) ? 1 : random_() % 20'000});
      if (chance(15)) disturb();
      if (stack_.empty() || chance(20)) {
        start();
      } else if (chance(25)) {
        end();
      } else if (chance(10)) {
        note_use();
        site.accounting->note_record(JobId{stack_.back().id},
                                     {++stack_.back().record, "", "", site.now()});
      } else {
        toggle_aprun(stack_.back());
      }
    }
    while (!stack_.empty()) end();
    site.storage.down = false;
    site.storage.deliver();
    site.run_for(4min);
  }

  AccountedSite site{Source::Capmc, 2, {.switch_delay = {}}};
  std::map<std::uint64_t, double> used;    ///< By the mock's meter, for each sacct record.
  std::map<std::uint64_t, int> stretches;  ///< How often each had the nodes.
  int idle_spells = 0;                     ///< How often no job had them.

 private:
  struct Job {
    std::uint32_t id;
    mock_alps::ResId reservation;
    std::uint64_t record;
    mock_alps::Apid apid = 0;
  };

  bool chance(unsigned percent) { return random_() % 100 < percent; }

  void note_use() {
    double total = 0;
    for (const auto& node : site.machine.nodes()) total += node.meter.total(site.machine.now());
    if (!stack_.empty()) {
      used[stack_.back().record] += total - counted_;
      ++stretches[stack_.back().record];
    } else {
      ++idle_spells;
    }
    counted_ = total;
  }
  void switch_top(bool out) {
    if (stack_.empty()) return;
    site.machine.start_switch(stack_.back().reservation, out, {});
    site.machine.advance(site.machine.now());
    site.accounting->set_suspended(JobId{stack_.back().id}, out, site.now());
  }
  void start() {
    note_use();
    switch_top(true);
    ++last_job_;
    stack_.push_back({last_job_, site.start(last_job_, {0, 1}), last_job_ * 100ULL});
    toggle_aprun(stack_.back());
  }
  void end() {
    note_use();
    if (stack_.back().apid != 0) toggle_aprun(stack_.back());
    site.machine.release(stack_.back().reservation, {}, {});
    site.machine.advance(site.machine.now());
    site.end(stack_.back().id);
    stack_.pop_back();
    switch_top(false);
  }
  void toggle_aprun(Job& job) {
    if (job.apid != 0) return site.machine.application_ended(std::exchange(job.apid, 0), false);
    job.apid = site.aprun(job.id, {.width = 2, .per_node = 1});
  }
  void disturb() {
    if (chance(30)) {
      site.fault("outage:method=CAPMC");
      site.clock.call_after(std::chrono::seconds{1 + random_() % 120},
                            [this] { site.machine.clear_faults(mock_alps::FaultKind::Outage); });
    }
    if (chance(40)) site.storage.down = !site.storage.down;
    if (!site.storage.down) site.storage.deliver();
    if (chance(50)) return;
    site.storage.waiting.clear();
    site.restart();
  }

  std::mt19937 random_;
  std::vector<Job> stack_;
  std::uint32_t last_job_ = 0;
  double counted_ = 0;
};

TEST(Accounting, GivesEachJouleToTheOneJobThatUsedIt) {
  const char* const asked = std::getenv("ENERGY_SEEDS");
  for (unsigned seed = 1; seed <= (asked != nullptr ? std::stoul(asked) : 20); ++seed) {
    Turns turns{seed};
    turns.play();
    double recorded = 0;
    for (const auto& [record, used] : turns.used) {
      const auto joules = static_cast<double>(turns.site.storage.energy.at(record).value_or(0));
      // A change of 200 W on two nodes, between samples 1.5 s apart, at each end of a stretch.
      EXPECT_NEAR(joules, used, 2 * 150.0 * turns.stretches[record]) << seed << " " << record;
      recorded += joules;
    }
    double metered = 0;
    for (const auto& [record, used] : turns.used) metered += used;
    const double rounding = 0.5 * static_cast<double>(turns.used.size());
    EXPECT_LE(recorded, metered + rounding) << seed;
    // What one job's figure lacks is in the next one's, except on each side of an idle spell.
    EXPECT_GE(recorded, metered - rounding - 2 * 150.0 * turns.idle_spells) << seed;
    for (const auto& [job, comment] : turns.site.storage.comments)
      EXPECT_THAT(comment, Not(HasSubstr("incomplete"))) << seed << " " << job;
  }
}

TEST(Accounting, HandsOutExactlyWhatTheMeterCountedWhenJobsFollowEachOtherAtOnce) {
  AccountedSite site{Source::Capmc, 1};
  std::mt19937 random{1};
  const auto counted = [&] { return site.machine.nodes()[0].meter.total(site.machine.now()); };
  const double before = counted();
  for (std::uint32_t job = 1; job <= 200; ++job) {
    const auto id = site.start(job, {0});
    const bool works = job > 1 && job < 200 && job % 2 == 0;
    const auto apid = works ? site.aprun(job) : 0;
    site.run_for(std::chrono::milliseconds{job == 1 || job == 200 ? 5000 : 1 + random() % 3000});
    site.machine.application_ended(apid, false);
    site.machine.release(id, {}, {});
    site.machine.advance(site.machine.now());
    site.end(job);
  }
  const double used = counted() - before;
  site.run_for(5s);
  double recorded = 0;
  for (const auto& [record, joules] : site.storage.energy)
    recorded += static_cast<double>(joules.value());
  EXPECT_NEAR(recorded, used, 20);  // Each job's figure is rounded to a joule.
}

/// The energy of a job's records 700 to 702. It is resized 0.3 s and 0.6 s after `first_part`, and
/// ends 3 s later. Under CAPMC its node stays idle, since a change of power makes that an estimate.
std::vector<std::uint64_t> energy_around_two_resizes(Source source,
                                                     std::chrono::milliseconds first_part) {
  AccountedSite site{source, 1};
  site.settings.energy_interval = 1s;
  site.restart();
  site.start(7, {0});
  const auto start_work = [&] { return source == Source::Rur ? site.aprun(7) : 0; };
  auto apid = start_work();
  site.run_for(first_part);
  site.machine.application_ended(apid, false);
  apid = start_work();
  for (const std::uint64_t record : {701U, 702U}) {
    site.run_for(300ms);
    site.accounting->note_record(JobId{7}, {record, "", "", std::floor(site.now())});
  }
  site.run_for(3s);
  site.machine.application_ended(apid, false);
  site.end(7);
  site.run_for(1min);
  const auto& energy = site.storage.energy;
  return {energy.at(700).value(), energy.at(701).value(), energy.at(702).value()};
}

TEST(Accounting, GivesNoEnergyToARecordThatEndsInTheSecondInWhichItBegan) {
  EXPECT_THAT(energy_around_two_resizes(Source::Capmc, 300ms), ElementsAre(0, 0, 390));
  EXPECT_THAT(energy_around_two_resizes(Source::Rur, 300ms), ElementsAre(0, 0, 1170));
  const auto later = energy_around_two_resizes(Source::Capmc, 2300ms);
  EXPECT_THAT(later, ElementsAre(testing::Ge(200), 0, testing::Ge(300)));
  EXPECT_EQ(later.front() + later.back(), 590U);
}

TEST(Accounting, SyncsAndLocksNoMoreOftenForTwoThousandJobsThanForTwenty) {
  const auto costs = [](std::uint32_t jobs) {
    AccountedSite site{Source::Capmc, jobs};
    site.storage.max_step_count = 0;
    for (std::uint32_t job = 1; job <= jobs; ++job) site.start(job, {job - 1});
    site.run_for(20s);
    site.writes = site.storage.locks = 0;
    site.run_for(30s);
    const std::pair for_a_sample{site.writes, site.storage.locks};

    for (std::uint32_t job = 1; job <= jobs; ++job) {
      site.storage.completing.insert(job * 100ULL);
      site.end(job);
    }
    site.run_for(5s);
    site.storage.locks = 0;
    site.run_for(5s);
    EXPECT_LE(site.storage.locks, 11U);
    site.storage.completing.clear();
    site.run_for(5s);
    EXPECT_EQ(site.storage.energy.size(), jobs);
    return for_a_sample;
  };
  const std::pair<std::size_t, std::size_t> one_each{1, 1};
  EXPECT_EQ(costs(20), one_each);
  EXPECT_EQ(costs(2000), one_each);
}

TEST(Accounting, SendsTheReservationIdAgainIfSlurmdbdHadTheJobSuspended) {
  AccountedSite site{Source::Lists};
  site.storage.suspended = {7, 8};
  site.start(7, {0});
  site.start(8, {1});
  site.run_for(3s);
  EXPECT_THAT(site.storage.comments, IsEmpty());
  site.storage.suspended.clear();
  site.end(8);
  site.run_for(5s);
  EXPECT_EQ(site.storage.comments[7], "ALPS/1 reservation=1");
  EXPECT_EQ(site.storage.comments[8], "ALPS/1 reservation=2");
}

TEST(Accounting, HasAnHourRolledUpAgainForLateEnergyWithoutThatOfLaterJobs) {
  for (const bool restarts : {false, true}) {
    AccountedSite site{Source::Capmc};
    site.storage.a_full_hour = site.now() + 12;
    site.start(7, {0});
    site.start(8, {1});
    site.run_for(10s);
    site.storage.completing = {700};
    site.end(7);
    site.run_for(10s);
    site.end(8);
    site.run_for(1min);
    EXPECT_EQ(site.storage.energy.at(800), 2000U);
    if (restarts) site.restart();
    site.storage.completing.clear();
    site.run_for(5s);
    EXPECT_EQ(site.storage.rolled_up, 1000U);
    EXPECT_EQ(site.storage.energy.at(800), 2000U);
  }
}

}  // namespace
}  // namespace select_cray::accounting_tests
