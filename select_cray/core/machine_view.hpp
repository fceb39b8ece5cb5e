#pragma once

#include "basil/config/settings.hpp"
#include "select_cray/core/scheduler.hpp"

namespace select_cray {

/// A reservation that holds nodes which Slurm has not given to its job.
struct Unexplained {
  enum class Kind : std::uint8_t {
    Stray,        ///< Made for a job that Slurm knows, but not that job's present reservation.
    Orphan,       ///< Made by a batch system, for no job that Slurm knows.
    Interactive,  ///< Made by an aprun for itself.
    Surplus,      ///< A job's own, with nodes that the job has given up.
  };

  Kind kind = Kind::Orphan;
  std::string batch_id;
  std::string user;
  std::optional<std::int64_t> time_stamp;
  Nodes nodes;
  TimePoint first_seen{};
  unsigned sightings = 1;
  bool condemned = false;  ///< An orphan that has been reported or released.
};

/// Where ALPS, as the last full inventory showed it, differs from what Slurm believes.
class MachineView {
 public:
  MachineView(Nodes slurm_nodes, const basil::Settings& settings)
      : slurm_nodes_{std::move(slurm_nodes)}, settings_{settings} {}

  void update(const basil::Inventory& inventory, std::map<ReservationId, Unexplained> unexplained,
              TimePoint now);
  /// The reservation is gone. True if it was in the view.
  bool forget(ReservationId id, const std::string& batch_id);

  /// Orphans that have just become old enough to act on. Each is returned once.
  std::vector<ReservationId> condemn_orphans(TimePoint now);

  /// Fills in `withheld` and `drains`.
  void restrict(Restrictions& restrictions, TimePoint now) const;
  /// Why one of these nodes cannot be reserved, if waiting for it is pointless.
  [[nodiscard]] std::optional<std::string> obstacle(const Nodes& nodes) const;
  /// True if any reservation at all lay on one of these nodes.
  [[nodiscard]] bool any_reserved(const Nodes& nodes) const;
  [[nodiscard]] bool lists_for_another(ReservationId id, JobId job) const;
  [[nodiscard]] bool has_stray(JobId job) const;
  [[nodiscard]] const std::map<ReservationId, Unexplained>& unexplained() const {
    return unexplained_;
  }
  /// When restrict() will next give something else without an update.
  [[nodiscard]] TimePoint next_change(TimePoint now) const;

 private:
  Nodes slurm_nodes_;
  const basil::Settings& settings_;
  std::map<NodeId, std::string> unusable_;
  std::set<NodeId> reserved_;
  std::map<ReservationId, std::string> batch_ids_;
  std::map<ReservationId, Unexplained> unexplained_;
};

}  // namespace select_cray
