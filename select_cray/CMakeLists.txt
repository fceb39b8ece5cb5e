slurm_alps_library(cray_core
  core/controller.cpp core/disposer.cpp core/inventory_poller.cpp core/job_shape.cpp
  core/job_start.cpp core/machine_view.cpp core/reconciliation.cpp core/running_jobs.cpp
  setup/slurm_setup.cpp)
target_link_libraries(cray_core PUBLIC basil PRIVATE fmt::fmt)

slurm_alps_library(cray_runtime runtime/metrics.cpp runtime/runtime.cpp)
target_link_libraries(cray_runtime PUBLIC cray_core PRIVATE fmt::fmt Threads::Threads)

if(SLURM_ALPS_PROGRAMS)
  slurm_alps_library(salps_logic
    cli/check.cpp cli/elf_symbols.cpp cli/node_lines.cpp cli/slurm_conf.cpp cli/status.cpp)
  target_link_libraries(salps_logic PUBLIC cray_core basil_cli)

  slurm_alps_program(salps cli/salps.cpp cli/commands.cpp)
  target_link_libraries(salps PRIVATE salps_logic CLI11::CLI11 nlohmann_json::nlohmann_json)
endif()

if(TARGET slurm_headers)
  slurm_alps_plugin(select_cray "select_p_*;plugin_*;init;fini" slurm/select_cray.c slurm/load_controller.c)
  slurm_alps_plugin(prep_cray "prep_p_*;plugin_*" slurm/prep_cray.c slurm/load_controller.c)
  slurm_alps_plugin(cray_controller "cray_controller"
    slurm/cray_controller.cpp slurm/records.cpp slurm/repairs.cpp
    slurm/slurm_actions.cpp slurm/slurm_hooks.cpp)
  target_link_libraries(cray_controller PRIVATE cray_runtime fmt::fmt)
endif()
