#include <CLI/CLI.hpp>

#include "basil/cli/commands.hpp"
#include "basil/cli/parse_arguments.hpp"

namespace basil::cli {
namespace {

CLI::App& add_call(CLI::App& app, Options& options, const char* name, const char* description) {
  auto& command = *app.add_subcommand(name, description);
  auto* file = command.add_option(
      "--file", options.file, "Read a saved reply or an XMLLog instead of asking ALPS; - is stdin");
  command.add_option("--entry", options.entry, "The XMLLog entry; default: the last that fits")
      ->needs(file);
  return command;
}

void add_wait(CLI::App& command, Options& options, const char* until, const char* timeout) {
  auto* wait = command.add_flag("--wait", options.wait, until);
  command.add_option("--timeout", options.timeout, timeout)
      ->needs(wait)
      ->check(CLI::Range(0.0, 1e9));
}

void add_reserve(CLI::App& app, Options& options) {
  auto& command = add_call(app, options, "reserve", "Reserve nodes");
  command.add_option("--user", options.user, "The owner; default: you");
  command.add_option("--batch-id", options.batch_id, "Free text, normally a job id");
  command.add_option("--account", options.account, "The account to charge");
  const auto add_shape = [&](const std::string& key, const char* description) {
    return command.add_option_function<std::string>(
        "--" + key,
        [&options, key](const std::string& value) { options.shape.emplace_back(key, value); },
        description);
  };
  add_shape("width", "Processing elements (PEs) in all; default: 1, or enough for --nodes");
  add_shape("depth", "CPUs per PE");
  add_shape("nppn", "PEs per node");
  add_shape("nppcu", "CPUs to use per compute unit");
  add_shape("memory", "MB per PE");
  add_shape("nodes", "Candidates, such as 40-43,48; default: any");
  add_shape("label", "A label that the nodes must have");
  command.add_flag_callback(
      "--gpu", [&options] { options.shape.emplace_back("gpu", ""); }, "Nodes with a GPU");
  command
      .add_option("--part", options.parts,
                  "A further part with a shape of its own, such as width=8:nppn=4:nodes=50-51")
      ->allow_extra_args(false);
}

int basilctl(int argc, char** argv) {
  Options options;
  CLI::App app{"Talks to Cray ALPS in the BASIL protocol.", "basilctl"};
  app.set_version_flag("--version", "basilctl " SLURM_ALPS_VERSION);
  app.fallthrough();
  app.add_option("--conf", options.conf, "cray.conf; default: the one beside slurm.conf, if any");
  app.add_option("--apbasil", options.apbasil, "The apbasil command, or an http(s):// URL");
  app.add_option("--protocol", options.protocol,
                 "The BASIL version, 1.0 to 1.7; default: ask ALPS");
  app.add_flag("--json", options.json, "Print JSON");

  add_call(app, options, "engine", "Show the ALPS version and the BASIL versions that it speaks");
  add_call(app, options, "inventory", "List nodes and reservations")
      .add_flag("--reservations-only", options.reservations_only, "Do not ask for the nodes");
  add_call(app, options, "system", "List groups of identical nodes (BASIL 1.7)");
  add_reserve(app, options);

  auto& confirm = add_call(app, options, "confirm", "Bind a reservation to a session");
  confirm.add_option("ID", options.ids, "The reservation")->expected(1);
  confirm.add_option("--pagg", options.pagg, "The pagg id; default: your session id");

  auto& release = add_call(app, options, "release", "Release reservations; this kills nothing");
  release.add_option("ID", options.ids, "The reservations");
  release.add_option("--pagg", options.pagg, "The pagg id that they were confirmed with");
  add_wait(release, options, "Wait until all are gone",
           "Seconds to wait, 0 for ever; default: ReleaseTimeout");

  auto& change = add_call(app, options, "switch", "Suspend (out) or resume (in) reservations");
  change.add_option("DIRECTION", options.direction)
      ->required()
      ->check(CLI::IsMember({"out", "in"}));
  change.add_option("ID", options.ids, "The reservations");
  add_wait(change, options, "Wait until the switch is over", "Seconds to wait; default: 35");

  add_call(app, options, "status", "Show whether reservations run or are suspended")
      .add_option("ID", options.ids, "The reservations");
  app.add_subcommand("config", "Check cray.conf and show the settings in force");
  app.add_subcommand("log", "List the calls in an XMLLog")
      ->add_option("FILE", options.file, "The log")
      ->required();

  if (const auto ended = parse_arguments(app, argc, argv)) return *ended;
  return run_command(app.get_subcommands().front()->get_name(), options);
}

}  // namespace
}  // namespace basil::cli

int main(int argc, char** argv) { return basil::cli::run_main(basil::cli::basilctl, argc, argv); }
