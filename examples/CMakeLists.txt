# A project of its own. It uses an installed Basil, or fetches one with -DBASIL_GIT_URL=URL.
cmake_minimum_required(VERSION 3.25)
project(basil-example LANGUAGES CXX)

if(BASIL_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Basil GIT_REPOSITORY ${BASIL_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(Basil)
else()
  find_package(Basil 0.1 REQUIRED)
endif()

add_executable(reserve_a_node reserve_a_node.cpp)
target_link_libraries(reserve_a_node PRIVATE Basil::basil)
