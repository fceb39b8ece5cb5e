// The entry points of cray_stepd.so. No exception gets past them.
#include <cstdio>
#include <future>
#include <memory>
#include <thread>

#include "stepd_hooks/batch_step.hpp"
#include "stepd_hooks/step_api.h"

namespace stepd_hooks {
namespace {

using namespace std::chrono_literals;

cray_step slurm{};
std::unique_ptr<BatchStep> step;

// Slurm's calls retry for minutes while its controller is away, and take no timeout of their own.
template <class Call>
auto within(basil::Duration limit, Call call) -> decltype(call()) {
  std::packaged_task task{std::move(call)};
  auto result = task.get_future();
  std::thread{std::move(task)}.detach();
  return result.wait_for(limit) == std::future_status::ready ? result.get() : decltype(call()){};
}

std::optional<JobRecord> load_job() {
  cray_job_record raw{};
  if (!slurm.load_job(slurm.job_id, &raw)) return std::nullopt;
  JobRecord record{raw.running, basil::read_ticket(raw.system_comment), {}};
  if (raw.seconds_left >= 0) record.time_left = std::chrono::seconds{raw.seconds_left};
  return record;
}

void confirm_or_requeue(const cray_step& given, cray_confirmation& result) {
  const basil::Duration limit = std::chrono::seconds{given.hook_seconds};
  const auto for_requeue = limit / 6;
  step = std::make_unique<BatchStep>(StepContext{
      .job_id = given.job_id,
      .user = given.user,
      .session = basil::PaggId{given.session},
      .cray_conf = given.cray_conf,
      .shared_directory = std::string{given.spool_directory} + "/alps",
      .hook_limit = limit - for_requeue,
      .ask_controller = [](basil::Duration patience) { return within(patience, load_job); },
      .log = [](const std::string& message) { slurm.log(slurm.job_id, message.c_str()); },
  });
  const auto confirmed = step->confirm();
  if (confirmed) {
    std::snprintf(result.notice, sizeof result.notice, "%s", step->notice().c_str());
    result.reservation = confirmed->value_or(basil::ReservationId{}).value();
    return;
  }
  std::snprintf(result.failure, sizeof result.failure, "%s", confirmed.error().describe().c_str());
  within(for_requeue, [] {
    slurm.requeue(slurm.job_id);
    return true;
  });
}

void confirm(const cray_step* given, cray_confirmation* result) noexcept {
  slurm = *given;
  try {
    confirm_or_requeue(*given, *result);
  } catch (const std::exception& error) {
    std::snprintf(result->failure, sizeof result->failure, "internal error: %s", error.what());
  }
}

void release() noexcept {
  try {
    if (step) step->release();
  } catch (const std::exception& error) {
    slurm.log(slurm.job_id, error.what());
  }
}

constexpr cray_stepd_api kApi{confirm, release};

}  // namespace
}  // namespace stepd_hooks

[[gnu::visibility("default")]] const cray_stepd_api* cray_stepd() { return &stepd_hooks::kApi; }
