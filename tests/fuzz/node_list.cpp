#include "basil/protocol/node_list.hpp"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const auto nodes = basil::parse_node_list({data, size});
  if (nodes && basil::parse_node_list(basil::format_node_list(*nodes)).value() != *nodes)
    std::abort();
  return 0;
}
