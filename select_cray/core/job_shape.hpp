#pragma once

#include <span>

#include "select_cray/core/scheduler.hpp"

namespace select_cray {

struct AllocatedNode {
  NodeId id;
  std::uint32_t cpus = 1;  ///< As slurm.conf counts them.
  std::uint32_t threads_per_core = 1;
};

/// What the job asked of Slurm. A 0 means that it did not say.
struct JobShape {
  std::uint32_t tasks = 0;
  std::uint32_t tasks_per_node = 0;
  std::uint32_t cpus_per_task = 0;
  std::uint32_t threads_per_core = 0;
  std::uint64_t mb_per_node = 0;
  std::uint64_t mb_per_cpu = 0;
  bool gpus = false;
};

/// One ReserveParam for each kind of node, which between them take every node.
std::vector<basil::ReserveParam> reserve_params(const JobShape& shape,
                                                std::span<const AllocatedNode> nodes,
                                                bool sub_allocate);

/// The number that ends a node's name: nid00040 is node 40.
std::optional<NodeId> node_id_in(std::string_view name);

}  // namespace select_cray
