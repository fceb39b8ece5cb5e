#pragma once

#include "mock_alps/commands/aprun_options.hpp"
#include "mock_alps/commands/link.hpp"

namespace mock_alps {

/// Stands in for the compute nodes: starts an application's processes and sees them end. It runs in
/// a session of its own, so that, as on a Cray, a batch system can signal only aprun.
///
/// `from_aprun` delivers signal numbers; its end means that aprun died, which kills the
/// application. SIGCHLD must be blocked. Returns aprun's exit status.
int shepherd(const AprunOptions& options, const Link& link, const std::string& placement,
             int from_aprun);

}  // namespace mock_alps
