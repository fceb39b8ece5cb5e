# Tests with the label "slurm" start real daemons. All others need only the mock.
add_custom_target(tests)

# Every shell function under one of the comments that support/story lists is a test.
function(add_stories directory label)
  file(GLOB files CONFIGURE_DEPENDS ${directory}/*.sh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(file IN LISTS files)
    file(READ ${file} text)
    string(REGEX MATCHALL "\n# (cluster|minimal cluster|mock|plain):[^\n]*\n[a-z0-9_]+\\(\\)" headings "${text}")
    string(REGEX MATCHALL "\n[a-z0-9_]+\\(" names "${headings}")
    cmake_path(GET file STEM topic)
    foreach(name IN LISTS names)
      string(REGEX REPLACE "[\n(]" "" name ${name})
      add_test(NAME ${topic}.${name}
               COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/support/story ${file} ${name})
      set_tests_properties(${topic}.${name} PROPERTIES LABELS ${label} TIMEOUT 240 SKIP_RETURN_CODE 77
                           ENVIRONMENT SLURM_ALPS_BUILD=${PROJECT_BINARY_DIR})
      if(label STREQUAL slurm AND text MATCHES "\n# (minimal )?cluster:[^\n]*\n${name}\\(")
        set_property(TEST ${topic}.${name} APPEND PROPERTY LABELS cluster)
      endif()
    endforeach()
  endforeach()
endfunction()

function(add_test_program name)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  slurm_alps_target(${name})
  # Tests fill in only the fields that they care about.
  target_compile_options(${name} PRIVATE -Wno-missing-field-initializers)
  target_link_libraries(${name} PRIVATE ${fmt_library})
  add_dependencies(tests ${name})
endfunction()

add_test_program(simulate
  simulation/judge.cpp simulation/script.cpp simulation/simulate.cpp simulation/slurmctld.cpp
  simulation/world.cpp)
slurm_alps_optimise_lightly(simulate)
target_link_libraries(simulate PRIVATE cray_driver stepd_core mock_machine)
if(SLURM_ALPS_SANITIZE)
  add_test(NAME simulation COMMAND simulate --seeds 100)
else()
  add_test(NAME simulation COMMAND simulate --seeds 2000)
endif()

find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

add_test_program(unit_tests
  unit/accounting_jobs_test.cpp unit/accounting_journal_test.cpp unit/accounting_steps_test.cpp
  unit/accounting_test.cpp unit/client_test.cpp unit/controller_outcome_test.cpp
  unit/controller_release_test.cpp unit/controller_reused_ids_test.cpp unit/controller_test.cpp
  unit/cray_conf_test.cpp unit/mock_test.cpp unit/property_test.cpp unit/release_test.cpp
  unit/reply_parser_test.cpp unit/rur_test.cpp unit/setup_test.cpp unit/shape_test.cpp
  unit/srun_test.cpp unit/stored_formats_test.cpp)
target_compile_definitions(unit_tests PRIVATE STORED_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}/stored")
target_link_libraries(unit_tests PRIVATE cray_driver salps_logic srun_plan srun_wire mock_machine GTest::gmock_main ${RAPIDCHECK_LIBRARY})
add_test(NAME unit COMMAND unit_tests)

add_test_program(transport_tests mock/transport_test.cpp)
target_link_libraries(transport_tests PRIVATE stepd_core GTest::gmock_main)
add_test(NAME transport COMMAND mock-alps run --nodes 200 --http -- $<TARGET_FILE:transport_tests>)

add_test_program(runtime_tests mock/runtime_test.cpp)
target_link_libraries(runtime_tests PRIVATE cray_runtime GTest::gmock_main)
add_test(NAME runtime COMMAND mock-alps run -- $<TARGET_FILE:runtime_tests>)
if(NOT SLURM_ALPS_SANITIZE)
  # Optimising these takes far longer than running them.
  foreach(name unit_tests transport_tests runtime_tests)
    target_compile_options(${name} PRIVATE -O0)
  endforeach()
endif()
set_tests_properties(unit transport runtime simulation PROPERTIES TIMEOUT 400)

find_package(LibXml2 REQUIRED)
add_test_program(bench_probe bench/probe.cpp)
target_link_libraries(bench_probe PRIVATE basil LibXml2::LibXml2)

if(TARGET slurm_headers)
  add_test_program(bench_allocate bench/allocate.cpp)
  target_link_libraries(bench_allocate PRIVATE slurm_headers ${SLURM_LIBRARY})
endif()

if(SLURM_ALPS_SANITIZE MATCHES fuzzer)
  foreach(name cray_conf node_list reply_parser request_reader step_messages)
    add_test_program(fuzz_${name} fuzz/${name}.cpp)
    target_link_libraries(fuzz_${name} PRIVATE basil mock_machine srun_plan srun_wire -fsanitize=fuzzer -static-libsan)
    add_test(NAME fuzz.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/run $<TARGET_FILE:fuzz_${name}> 5)
  endforeach()
endif()

# Only so that the linters see it. tests/packages/installed.sh builds it as its own project.
add_test_program(reserve_a_node ../examples/reserve_a_node.cpp)
target_link_libraries(reserve_a_node PRIVATE Basil::basil)

add_test(NAME bench_reports COMMAND python3 -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR}/bench)

add_stories(mock commands)
if(TARGET slurm_headers)
  add_stories(slurm slurm)
  add_stories(stored slurm)
  # These need what their stages of scripts/test build first.
  add_stories(packages slurm-packages)
  add_stories(upgrade slurm-upgrade)
  # The longest stories start first.
  set_tests_properties(like_stock.users_see_the_same_with_seed_7 like_stock.users_see_the_same_with_seed_10
                       like_stock.users_see_the_same_with_seed_18 PROPERTIES TIMEOUT 480 COST 150)
  set_tests_properties(chaos.no_daemon_crashes_and_no_promise_breaks PROPERTIES TIMEOUT 480 COST 200)
endif()
