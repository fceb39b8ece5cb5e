// Between Slurm's job records and ours of energy and profiles.
#pragma once

#include "basil/config/settings.hpp"
#include "select_cray/accounting/attempt.hpp"
#include "select_cray/slurm/records.hpp"

namespace select_cray {

/// The caller holds the locks, for this and the next. So the user's name is left to it.
Attempt attempt_of(job_record_t& job, const Nodes& nodes, double start);
std::optional<basil::ProfileSeries> profile_asked_by(const job_record_t& job);

/// Queues the attempt's energy for slurmdbd. It needs no lock, and no job record.
void send_energy(const Attempt& attempt);

/// The profile writer, which lies beside this library.
std::string profile_writer_path();

}  // namespace select_cray
