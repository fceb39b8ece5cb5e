cmake_minimum_required(VERSION 3.25)
project(slurm-alps VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Runs Slurm jobs on Cray machines that ALPS manages")

option(SLURM_ALPS_PROGRAMS "Build basilctl, salps and the mock ALPS" ${PROJECT_IS_TOP_LEVEL})
option(SLURM_ALPS_TESTS "Build the tests" OFF)
option(SLURM_ALPS_WERROR "Treat warnings as errors" OFF)
set(SLURM_ALPS_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")
set(SLURM_BUILD_DIR "" CACHE PATH "A configured Slurm 24.11 tree; without one, no plugin is built")

include(GNUInstallDirs)
include(cmake/Targets.cmake)

if(SLURM_BUILD_DIR)
  include(cmake/Slurm.cmake)
endif()

add_subdirectory(basil)
if(SLURM_ALPS_PROGRAMS OR SLURM_BUILD_DIR)
  add_subdirectory(select_cray)
  add_subdirectory(stepd_hooks)
endif()
if(SLURM_ALPS_PROGRAMS)
  add_subdirectory(mock_alps)
endif()
if(SLURM_ALPS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
