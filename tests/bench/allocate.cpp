// usage: bench_allocate COUNT
//
// Asks slurmctld for that many one-node allocations, as "salloc --no-shell" would. One process does
// it all, because starting salloc on a large cluster takes longer than slurmctld's answer.
#include <slurm/slurm.h>
#include <unistd.h>

#include <cstdint>
#include <string>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto count = static_cast<std::uint32_t>(std::stoul(argv[1]));
  std::string name = "bench";
  std::string directory = "/";
  slurm_init(nullptr);
  for (std::uint32_t index = 0; index < count; ++index) {
    job_desc_msg_t job;
    slurm_init_job_desc_msg(&job);
    job.name = name.data();
    job.work_dir = directory.data();
    job.min_nodes = 1;
    job.user_id = getuid();
    job.group_id = getgid();
    // ALPS confirms only one reservation for a session. No real one has an id this high.
    job.alloc_sid = 5'000'000 + index;
    resource_allocation_response_msg_t* answer = nullptr;
    if (slurm_allocate_resources(&job, &answer) != SLURM_SUCCESS) {
      slurm_perror("bench_allocate");
      return 1;
    }
    slurm_free_resource_allocation_response_msg(answer);
  }
}
