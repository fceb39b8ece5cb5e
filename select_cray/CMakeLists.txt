slurm_alps_library(cray_shape shape/job_layout.cpp shape/job_shape.cpp shape/step_shape.cpp)
target_link_libraries(cray_shape PUBLIC basil PRIVATE ${fmt_library})

slurm_alps_library(srun_logic srun/options.cpp srun/own_job.cpp srun/step.cpp srun/task_setup.cpp)
target_link_libraries(srun_logic PUBLIC cray_shape PRIVATE ${fmt_library})

slurm_alps_library(cray_core
  core/core.cpp core/job.cpp core/ledger.cpp core/polling.cpp core/reconcile.cpp core/survey.cpp)
target_link_libraries(cray_core PUBLIC cray_shape PRIVATE ${fmt_library})

# All of the controller that needs neither Slurm nor a thread, and so all that the simulation runs.
slurm_alps_library(cray_driver runtime/driver.cpp runtime/gate.cpp runtime/slurm_port.cpp)
target_link_libraries(cray_driver PUBLIC cray_core PRIVATE ${fmt_library})

slurm_alps_library(cray_setup setup/sessions.cpp setup/slurm_settings.cpp setup/slurm_setup.cpp)
target_link_libraries(cray_setup PUBLIC basil PRIVATE ${fmt_library})

find_package(nlohmann_json REQUIRED)

slurm_alps_library(cray_accounting
  accounting/accounting.cpp accounting/apruns.cpp accounting/attempt.cpp accounting/attempt_json.cpp
  accounting/bookkeeper.cpp accounting/capmc.cpp accounting/journal.cpp accounting/meter.cpp
  accounting/profile_queue.cpp accounting/rur_log.cpp accounting/rur_record.cpp accounting/worker.cpp)
target_link_libraries(cray_accounting PUBLIC cray_shape
                      PRIVATE ${fmt_library} nlohmann_json::nlohmann_json Threads::Threads)

slurm_alps_library(cray_runtime runtime/metrics.cpp runtime/runtime.cpp)
target_link_libraries(cray_runtime PUBLIC cray_accounting cray_driver PRIVATE ${fmt_library} Threads::Threads)

if(SLURM_ALPS_PROGRAMS)
  slurm_alps_library(salps_logic
    cli/check.cpp cli/node_lines.cpp cli/profile.cpp cli/profile_plot.cpp cli/status.cpp)
  target_link_libraries(salps_logic PUBLIC cray_accounting cray_setup basil_cli)

  slurm_alps_program(salps cli/salps.cpp cli/ask_slurm.cpp cli/commands.cpp cli/helpers.cpp
                     cli/profile_command.cpp)
  file(RELATIVE_PATH plugins_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/slurm-alps)
  set_source_files_properties(cli/helpers.cpp PROPERTIES COMPILE_DEFINITIONS PLUGINS_FROM_BIN="${plugins_from_bin}")
  set_source_files_properties(cli/ask_slurm.cpp PROPERTIES COMPILE_DEFINITIONS SLURM_LIBRARY_DIR="${slurm_library_dir}")
  target_link_libraries(salps PRIVATE salps_logic CLI11::CLI11 nlohmann_json::nlohmann_json)
endif()

if(TARGET slurm_headers)
  find_package(HDF5 COMPONENTS C)
  slurm_alps_plugin(select_cray "select_p_*;plugin_*;init;fini" slurm/select_cray.c slurm/load_controller.c)
  slurm_alps_plugin(prep_cray "prep_p_*;plugin_*;init;fini" slurm/prep_cray.c slurm/load_controller.c)
  slurm_alps_plugin(cray_controller "cray_controller"
    slurm/configless.cpp slurm/cray_controller.cpp slurm/hooks.cpp slurm/job_environment.cpp
    slurm/job_request.cpp slurm/loaded_settings.cpp slurm/login_node_port.cpp slurm/login_seat.cpp
    slurm/records.cpp slurm/slurm_books.cpp slurm/slurmctld_port.cpp slurm/sweep.cpp slurm/victims.cpp)
  if(slurm_version VERSION_LESS 25.05)
    target_sources(cray_controller PRIVATE slurm/front_end_port.cpp)
  endif()
  target_link_libraries(cray_controller PRIVATE cray_runtime cray_setup ${fmt_library})

  slurm_alps_program(cray-slurm-query slurm/slurm_query.cpp slurm/loaded_settings.cpp)
  target_link_libraries(cray-slurm-query PRIVATE cray_setup slurm_headers ${SLURM_LIBRARY} nlohmann_json::nlohmann_json)
  set_target_properties(cray-slurm-query PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
                        BUILD_WITH_INSTALL_RPATH ON)

  slurm_alps_plugin(cli_filter_cray "cli_filter_p_*;plugin_*;init;fini" slurm/cli_filter_cray.c)
  slurm_alps_plugin(cray_srun "cray_srun" slurm/cray_srun.cpp)
  target_link_libraries(cray_srun PRIVATE srun_logic)
  # aprun copies it to the compute nodes, whose system has none of our libraries.
  slurm_alps_program(cray-task srun/cray_task.cpp)
  target_link_libraries(cray-task PRIVATE srun_logic)
  target_link_options(cray-task PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed)
  set_target_properties(cray-task PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
endif()

if(TARGET slurm_headers AND HDF5_FOUND)
  slurm_alps_program(cray-profile-writer accounting/profile_image.cpp accounting/profile_writer.cpp)
  target_link_libraries(cray-profile-writer PRIVATE cray_accounting ${fmt_library} HDF5::HDF5)
  slurm_alps_program(cray-profile-reader accounting/profile_reader.cpp)
  target_link_libraries(cray-profile-reader PRIVATE basil ${fmt_library} nlohmann_json::nlohmann_json HDF5::HDF5)
  set_target_properties(cray-profile-writer cray-profile-reader PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
endif()
