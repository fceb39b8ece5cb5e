#include <cstdlib>

#include "basil/protocol/reply_parser.hpp"
#include "tests/support/virtual_alps.hpp"

// Whatever it is asked, the mock answers with a reply that the client can read. So it does
// afterwards, when its inventory holds what the request has left there.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  testing_support::VirtualAlps alps{testing_support::tiny_nodes(3)};
  alps.occupy(0);
  const std::string_view inventory =
      R"(<BasilRequest protocol="1.2" method="QUERY" type="INVENTORY"/>)";
  for (const auto request : {std::string_view{data, size}, inventory}) {
    bool answered = false;
    alps.service.basil(request, {}, [&](const mock_alps::Answer& answer) {
      answered = true;
      const auto reply = basil::parse_reply(answer.text);
      if (!reply && reply.error().kind != basil::Error::Kind::Refused) std::abort();
    });
    if (!answered) std::abort();
  }
  return 0;
}
