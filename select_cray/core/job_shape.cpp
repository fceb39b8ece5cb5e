#include "select_cray/core/job_shape.hpp"

#include <algorithm>

#include "basil/protocol/text.hpp"

namespace select_cray {
namespace {

std::uint32_t usable_cpus(const JobShape& shape, const AllocatedNode& node) {
  if (shape.threads_per_core == 0 || shape.threads_per_core >= node.threads_per_core)
    return node.cpus;
  return std::max(1U, node.cpus / node.threads_per_core * shape.threads_per_core);
}

// The tasks on each node: one at least, since Slurm has given the job that node.
std::vector<std::uint32_t> spread_tasks(const JobShape& shape, std::span<const AllocatedNode> nodes,
                                        bool sub_allocate) {
  std::vector<std::uint32_t> room;
  for (const auto& node : nodes) {
    const auto fitting = std::max(1U, usable_cpus(shape, node) / std::max(1U, shape.cpus_per_task));
    room.push_back(shape.tasks_per_node > 0 ? std::min(shape.tasks_per_node, fitting) : fitting);
  }
  if (shape.tasks == 0 && (shape.tasks_per_node > 0 || !sub_allocate)) return room;

  std::vector<std::uint32_t> tasks(nodes.size(), 1);
  std::size_t left = shape.tasks > nodes.size() ? shape.tasks - nodes.size() : 0;
  for (std::size_t before = 0; left > 0 && left != before;) {
    before = left;
    for (std::size_t index = 0; index < nodes.size() && left > 0; ++index) {
      if (tasks[index] == room[index]) continue;
      ++tasks[index];
      --left;
    }
  }
  return tasks;
}

basil::ReserveParam param_for(const JobShape& shape, const AllocatedNode& node, std::uint32_t tasks,
                              bool sub_allocate) {
  const auto cpus = usable_cpus(shape, node);
  const auto asked_depth = std::clamp(shape.cpus_per_task, 1U, cpus);
  basil::ReserveParam param{.width = 0, .depth = asked_depth, .per_node = tasks};
  // A whole node is shared out among the tasks, so that aprun may use all of it in another layout.
  if (!sub_allocate) param.depth = cpus / tasks;
  if (cpus < node.cpus) param.cpus_per_compute_unit = shape.threads_per_core;
  if (sub_allocate) {
    const auto megabytes =
        shape.mb_per_cpu > 0 ? shape.mb_per_cpu * asked_depth : shape.mb_per_node / tasks;
    param.memory_mb = static_cast<std::uint32_t>(std::min<std::uint64_t>(megabytes, UINT32_MAX));
  }
  if (shape.gpus) param.gpu.emplace();
  return param;
}

}  // namespace

std::vector<basil::ReserveParam> reserve_params(const JobShape& shape,
                                                std::span<const AllocatedNode> nodes,
                                                bool sub_allocate) {
  const auto tasks = spread_tasks(shape, nodes, sub_allocate);
  std::vector<basil::ReserveParam> params;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const auto wanted = param_for(shape, nodes[index], tasks[index], sub_allocate);
    auto same = std::ranges::find_if(params, [&](const basil::ReserveParam& param) {
      return param.per_node == wanted.per_node && param.depth == wanted.depth &&
             param.cpus_per_compute_unit == wanted.cpus_per_compute_unit;
    });
    if (same == params.end()) same = params.insert(same, wanted);
    same->width += tasks[index];
    same->nodes.push_back(nodes[index].id);
  }
  return params;
}

std::optional<NodeId> node_id_in(std::string_view name) {
  const auto number =
      basil::parse_number<NodeId::Value>(name.substr(name.find_last_not_of("0123456789") + 1));
  return number ? std::optional{NodeId{*number}} : std::nullopt;
}

}  // namespace select_cray
