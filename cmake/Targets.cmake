# What every target of the project has in common.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/slurm-alps)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

if(SLURM_ALPS_SANITIZE)
  add_compile_options(-fsanitize=${SLURM_ALPS_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SLURM_ALPS_SANITIZE})
endif()

find_package(Boost 1.81 REQUIRED CONFIG)
find_package(fmt REQUIRED)
if(SLURM_ALPS_STATIC_FMT)
  set(fmt_library fmt::fmt-header-only)
else()
  set(fmt_library fmt::fmt)
endif()
find_package(Threads REQUIRED)
find_package(tl-expected REQUIRED)
if(SLURM_ALPS_PROGRAMS)
  find_package(CLI11 REQUIRED)
  find_package(nlohmann_json REQUIRED)
endif()

function(slurm_alps_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_definitions(${target} PRIVATE SLURM_ALPS_VERSION="${PROJECT_VERSION}")
  # GCC 12's -Wrestrict reports std::string's own code (GCC bug 105651).
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wconversion -Wformat=2
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
                         $<$<BOOL:${SLURM_ALPS_WERROR}>:-Werror>)
endfunction()

# slurm_alps_library(NAME SOURCE...), and likewise for a program.
function(slurm_alps_library name)
  add_library(${name} STATIC ${ARGN})
  slurm_alps_target(${name})
endfunction()

function(slurm_alps_program name)
  add_executable(${name} ${ARGN})
  slurm_alps_target(${name})
endfunction()
