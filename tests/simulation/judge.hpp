// Checks every request to ALPS against the promises in docs/architecture.md, at the moment when it
// takes effect. Unlike a daemon, the judge sees which reservation an id really stands for.
#pragma once

#include <array>
#include <stdexcept>

#include "select_cray/controller/core/types.hpp"
#include "tests/support/virtual_alps.hpp"

namespace simulation {

using namespace select_cray;
using namespace testing_support;

struct BrokenPromise : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Races that no BASIL client can rule out. docs/architecture.md explains each.
enum class Excuse : std::uint8_t {
  ReusedInFlight,
  ReusedSinceList,
  ReusedBeforeConfirm,
  LateSwitch
};
inline constexpr std::array kExcuseNames{"reused-in-flight", "reused-since-list",
                                         "reused-before-confirm", "late-switch"};
using Excuses = std::array<std::uint64_t, kExcuseNames.size()>;

/// One attempt of a job. Its number is unique in the world.
using Attempt = std::uint64_t;

/// What one controller, or the step daemons of the login node together, have learnt from lists.
struct Knowledge {
  std::set<std::uint64_t> listed;  ///< Reservations, by the mock's serial numbers.
  TimePoint last_list_at{};
  double list_budget = 0;
  TimePoint budget_at{};
};

struct Sender {
  std::shared_ptr<Knowledge> knowledge;
  std::function<bool()> may_act;
  std::optional<JobId> job{};  ///< Set for a step daemon.
  TimePoint job_started_at{};
  std::set<std::uint64_t> released{};    ///< Serials whose RELEASE ALPS has accepted.
  std::set<std::uint64_t> confirming{};  ///< Pagg ids for which a CONFIRM was sent.
};

struct Call {
  enum class Kind : std::uint8_t { List, Inventory, Reserve, Confirm, Release, Switch, Other };

  std::shared_ptr<Sender> sender;
  std::function<bool()> awaited;  ///< Its sender lives, and has not given up on it.
  Kind kind = Kind::Other;
  mock_alps::ResId id = 0;
  TimePoint sent_at{};
  std::uint64_t holder_when_sent = 0;  ///< Serial of the reservation that had `id`, or 0.
  bool holder_was_listed = false;
  bool follows_list = false;
  bool first_confirm = false;
  std::vector<std::uint64_t> shown{};  ///< Serials of the reservations in the answer.
};

/// What the judge must know of Slurm and of the scripts.
class Truth {
 public:
  virtual ~Truth() = default;
  [[nodiscard]] virtual Attempt attempt_of(const std::string& batch_id) const = 0;
  /// Slurm has not ended the attempt, and neither has its script.
  [[nodiscard]] virtual bool is_live(Attempt attempt) const = 0;
  [[nodiscard]] virtual JobId job_of_session(std::uint64_t pagg) const = 0;
};

class Judge {
 public:
  Judge(VirtualAlps& alps, const Truth& truth, bool orphans_may_go)
      : alps_{alps}, truth_{truth}, orphans_may_go_{orphans_may_go} {}

  void on_send(Call& call, const std::string& request);
  void on_effect(Call& call, const mock_alps::Event& event);
  void on_answer(const Call& call, const std::string& answer);

  void on_allocation(const Nodes& nodes);
  void on_hand_over(JobId job, Attempt attempt, ReservationId id, const Nodes& nodes);
  void on_script_start(JobId job, std::uint64_t session);
  void on_suspension(Attempt attempt) { suspended_.insert(attempt); }
  void on_resumption(Attempt attempt);
  void on_warning(Attempt attempt) { warned_.insert(attempt); }
  void on_apkill(mock_alps::Apid apid, int signal) const;
  void on_finish(JobId job, Attempt attempt) const;

  [[nodiscard]] const Excuses& excuses() const { return excuses_; }

 private:
  struct Made {
    Attempt attempt = 0;
    bool announced = false;  ///< ALPS made it while a controller in charge awaited the answer.
    bool handed_over = false;
    bool confirmed = false;      ///< For its own job.
    bool switched_late = false;  ///< By a SWITCH that nobody awaited any more.
  };

  [[nodiscard]] const mock_alps::Reservation* holder_of(mock_alps::ResId id) const;
  [[nodiscard]] Made made(const mock_alps::Reservation& reservation) const;
  void spend_list_budget(Knowledge& knowledge, double lists) const;
  void on_reserved(const Call& call, const mock_alps::Reservation& reservation);
  void on_confirmed(const Call& call, const mock_alps::Reservation& reservation);
  void on_released(const Call& call, const mock_alps::Reservation& reservation);
  void on_switched(const Call& call, const mock_alps::Reservation& reservation);
  void excuse_reuse(const Call& call, const mock_alps::Reservation& victim, const char* deed);
  void excuse(Excuse kind) { ++excuses_.at(static_cast<std::size_t>(kind)); }

  VirtualAlps& alps_;
  const Truth& truth_;
  bool orphans_may_go_;
  std::map<std::uint64_t, Made> made_;                   ///< By serial.
  std::set<std::pair<JobId, std::uint64_t>> confirmed_;  ///< A job and a session.
  std::set<JobId> misconfirmed_;  ///< Jobs that sent, or were hit by, an excused CONFIRM.
  std::set<Attempt> suspended_;
  std::set<Attempt> warned_;
  Excuses excuses_{};
};

}  // namespace simulation
