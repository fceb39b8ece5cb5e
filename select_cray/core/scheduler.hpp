// What the core knows of Slurm: the news that it gets, and the things that it can ask for.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "basil/client/ticket.hpp"
#include "basil/protocol/messages.hpp"
#include "basil/transport/clock.hpp"
#include "select_cray/shape/job_shape.hpp"

namespace select_cray {

using basil::Duration;
using basil::kNever;
using basil::NodeId;
using basil::ReservationId;
using basil::TimePoint;
using JobId = basil::Id<struct JobTag, std::uint32_t>;
using Nodes = std::vector<NodeId>;

inline std::string batch_id_of(JobId job) { return std::to_string(job.value()); }

/// The job that a batch id would stand for, if we had made the reservation.
std::optional<JobId> job_of(const std::string& batch_id);

/// Slurm has chosen a job's nodes. It stays CONFIGURING until launch() or put_back().
struct JobStart {
  JobId id;
  std::string user;
  Nodes nodes;
  JobShape shape{};
  std::vector<AllocatedNode> allocated{};
  std::optional<basil::PaggId> session{};  ///< For salloc, which has no stepd to confirm.
  bool restored = false;                   ///< An earlier controller may have reserved for it.
};

/// A job has ended or been requeued. It stays COMPLETING, with its nodes held, until finish().
struct JobEnd {
  JobId id;
  std::string user;
  Nodes nodes;
  std::optional<ReservationId> reservation{};  ///< From its ticket.
  bool has_stepd = true;
  bool never_asked = false;  ///< No controller can have reserved for it.
  Duration ago{};
};

struct JobFacts {
  std::string user;
  bool allocated = false;  ///< Configuring, running, suspended or completing.
  std::optional<ReservationId> reservation{};
  Nodes nodes{};
};

struct Restrictions {
  std::string closed;                    ///< If set, no job may start, for this reason.
  std::set<NodeId> withheld;             ///< No job may get these.
  std::map<NodeId, std::string> drains;  ///< With the reason. Other nodes that we drained resume.
  bool drains_known = false;             ///< False until the first inventory.
  std::shared_ptr<const HardwareTable> hardware{};
  Allotment allotment = Allotment::Shares;
  bool operator==(const Restrictions&) const = default;
};

enum class Severity : std::uint8_t { Debug, Info, Error };
enum class PutBack : std::uint8_t { Requeue, Hold };

class Scheduler {
 public:
  virtual ~Scheduler() = default;

  virtual std::map<JobId, JobFacts> look_up(const std::vector<JobId>& jobs) = 0;
  /// Has no effect on a job that has ended meanwhile, and neither have the next two.
  virtual void launch(JobId job, const basil::Ticket& ticket) = 0;
  /// Its end is then reported like any other.
  virtual void put_back(JobId job, PutBack how, const std::string& reason) = 0;
  virtual void explain_wait(JobId job, const std::string& reason) = 0;
  virtual void finish(JobId job) = 0;
  /// A suspension or resumption is over. After a failure the job goes back to what it was.
  virtual void switched(JobId job, basil::SwitchAction action,
                        const std::optional<std::string>& failure) = 0;
  virtual void set_restrictions(const Restrictions& restrictions) = 0;
  virtual void log(Severity severity, const std::string& message) = 0;
};

/// Runs apkill once, and calls `done` later, whatever came of it.
using Apkill = std::function<void(int signal, const std::vector<basil::ApplicationId>&,
                                  std::function<void()> done)>;

}  // namespace select_cray
