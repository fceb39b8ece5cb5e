# Gives Basil::basil. The library is static, so its users link what it needs.
include(CMakeFindDependencyMacro)
find_dependency(fmt)
find_dependency(LibXml2)
find_dependency(Threads)
find_dependency(tl-expected)
include(${CMAKE_CURRENT_LIST_DIR}/BasilTargets.cmake)
