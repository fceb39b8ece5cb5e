// The controller when ALPS gives out a reservation's id again.
#include "tests/support/controller_site.hpp"

namespace select_cray::controller_tests {
namespace {

// Job 8 is given job 7's id while the answer to job 7's RELEASE is still awaited.
void start_on_an_id_that_is_being_released(Site& site) {
  site.fault("reuse-ids:seconds=0");
  site.fault("late-reply:method=RELEASE:seconds=9:count=1");
  site.start(7, 0, false);
  site.run_for(1s);
  site.end(7);
  ASSERT_TRUE(site.hears("finish 7", 2s));
  site.start(8, 0);
  ASSERT_TRUE(site.run_until([&] { return site.calls("RESERVE") == 2; }));
}

void expect_a_live_reservation_for_job_8(Site& site) {
  site.run_for(30s);
  const auto id = site.slurm.jobs.at(JobId{8}).ticket.value().reservation.value().value();
  ASSERT_EQ(site.machine.reservations().size(), 1U);
  EXPECT_FALSE(site.machine.reservations().at(id).released);
}

TEST(Controller, DiscardsAReservationThatAnEarlierReleaseMayHitAndBacksOff) {
  Site site;
  start_on_an_id_that_is_being_released(site);
  EXPECT_FALSE(site.hears("launch 8", 7s));
  EXPECT_LE(site.calls("RESERVE"), 6U);
  EXPECT_TRUE(site.hears("launch 8", 15s));
  expect_a_live_reservation_for_job_8(site);
}

TEST(Controller, LaunchesInNoDiscardedReservationWhoseReleaseLandsAfterARestart) {
  Site site;
  start_on_an_id_that_is_being_released(site);
  site.fault("latency:method=RELEASE:seconds=5:count=1");
  ASSERT_TRUE(site.run_until([&] { return site.calls("RELEASE") == 2; }));
  ASSERT_FALSE(site.machine.reservations().begin()->second.released);
  site.restart();
  EXPECT_TRUE(site.hears("launch 8", 15s));
  expect_a_live_reservation_for_job_8(site);
}

TEST(Controller, FinishesAnEndedJobThatAdoptsAnIdWhichAnotherEndedJobHeld) {
  Site site{{.apbasil_timeout = 10s, .inventory_interval = 1s}};
  site.start(7, 0);
  site.run_for(1s);
  site.machine.restart({}, true);
  site.fault("lose-reply:method=RESERVE");
  site.fault("transient:method=INVENTORY");
  site.start(8, 1);
  site.run_for(10ms);
  site.end(7);
  site.end(8);
  site.run_for(1s);
  site.machine.clear_faults({});
  EXPECT_TRUE(site.hears("finish 7", 10s));
  EXPECT_TRUE(site.hears("finish 8", 10s));
  EXPECT_THAT(site.machine.reservations(), IsEmpty());
}

}  // namespace
}  // namespace select_cray::controller_tests
