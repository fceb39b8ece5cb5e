#include "basil/protocol/reply_parser.hpp"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string_view input{data, size};
  const auto whole = basil::parse_reply(input);
  basil::ReplyParser parser;
  parser.feed(input.substr(0, size / 2));
  parser.feed(input.substr(size / 2));
  const auto halves = parser.finish();
  if (whole.has_value() != halves.has_value()) std::abort();
  if (whole ? *whole != *halves : whole.error().kind != halves.error().kind) std::abort();
  if (!whole && whole.error().describe().size() > 2000) std::abort();
  return 0;
}
