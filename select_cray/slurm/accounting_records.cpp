#include <fmt/core.h>

#include "basil/protocol/text.hpp"
#include "select_cray/slurm/library_directory.hpp"

#include "select_cray/slurm/accounting_records.hpp"

namespace select_cray {
namespace {

std::string tres_with_energy(const Attempt& attempt) {
  const auto energy = fmt::format("{}=", static_cast<int>(TRES_ENERGY));
  std::string text;
  for (const auto item : basil::split(attempt.tres, ',')) {
    if (!item.empty() && !item.starts_with(energy)) text += fmt::format("{},", item);
  }
  // sacct shows NO_VAL64 as an empty field, and a missing count as 0.
  return fmt::format("{}{}{}", text, energy, attempt.joules().value_or(NO_VAL64));
}

void send_comment(const Attempt& attempt, std::string comment) {
  slurm_selected_step_t selected{};
  selected.array_task_id = selected.het_job_offset = NO_VAL;
  selected.step_id.job_id = attempt.job;
  selected.step_id.step_id = selected.step_id.step_het_comp = NO_VAL;

  slurmdb_job_cond_t which{};
  which.flags = JOBCOND_FLAG_NO_WAIT | JOBCOND_FLAG_NO_DEFAULT_USAGE;
  which.db_flags = SLURMDB_JOB_FLAG_NOTSET;  // 0 would ask for jobs that no scheduler started.
  which.usage_start = static_cast<time_t>(attempt.start) - 1;
  which.usage_end = static_cast<time_t>(attempt.end) + 1;
  which.step_list = list_create(nullptr);
  which.cluster_list = list_create(nullptr);
  list_append(which.step_list, &selected);
  list_append(which.cluster_list, slurm_conf.cluster_name);

  slurmdb_job_rec_t change{};
  change.system_comment = comment.data();
  change.derived_ec = NO_VAL;
  list_t* changed =
      acct_storage_g_modify_job(acct_db_conn, slurm_conf.slurm_user_id, &which, &change);
  FREE_NULL_LIST(changed);
  FREE_NULL_LIST(which.step_list);
  FREE_NULL_LIST(which.cluster_list);
}

}  // namespace

Attempt attempt_of(job_record_t& job, const Nodes& nodes, double start) {
  Attempt attempt{
      job.job_id,
      job.restart_cnt,
      "",
      job.user_id,
      job.group_id,
      ticket_of(job).value_or(basil::Ticket{}).reservation.value_or(ReservationId{}).value(),
      job.db_index,
      job.tres_alloc_str != nullptr ? job.tres_alloc_str : "",
      start};
  for (const auto node : nodes) attempt.nodes.push_back({node.value()});
  return attempt;
}

std::optional<basil::ProfileSeries> profile_asked_by(const job_record_t& job) {
  if (job.profile == ACCT_GATHER_PROFILE_NOT_SET) return std::nullopt;
  const auto has = [&job](std::uint64_t series) { return (job.profile & series) != 0; };
  return basil::ProfileSeries{has(ACCT_GATHER_PROFILE_ENERGY), has(ACCT_GATHER_PROFILE_TASK),
                              has(ACCT_GATHER_PROFILE_LUSTRE), has(ACCT_GATHER_PROFILE_NETWORK)};
}

// The end of a step is the one message that changes a job's TRES and leaves its state and times
// alone. This step never existed, so no step's row changes.
void send_energy(const Attempt& attempt) {
  auto tres = tres_with_energy(attempt);
  job_details_t details{};
  details.submit_time = static_cast<time_t>(attempt.start);
  job_record_t job{};
  job.job_id = attempt.job;
  job.db_index = attempt.db_index;
  job.details = &details;
  job.bit_flags = TRES_STR_CALC;
  job.tres_alloc_str = tres.data();
  step_record_t step{};
  step.job_ptr = &job;
  step.step_id.job_id = attempt.job;
  step.step_id.step_id = SLURM_MAX_NORMAL_STEP_ID;
  step.step_id.step_het_comp = NO_VAL;
  step.state = JOB_COMPLETE;
  jobacct_storage_g_step_complete(acct_db_conn, &step);

  if (attempt.unmeasured() == 0) return;
  const auto gap = fmt::format(
      "ALPS energy incomplete: {:.0f} of {:.0f} node-seconds were not measured",
      std::ceil(attempt.unmeasured()),
      std::ceil((attempt.end - attempt.start) * static_cast<double>(attempt.nodes.size())));
  log_to_slurm(Severity::Info,
               fmt::format("job {}: reservation {}: {}", attempt.job, attempt.reservation, gap));
  send_comment(attempt, gap);
}

std::string profile_writer_path() { return library_directory() / "cray-profile-writer"; }

}  // namespace select_cray
