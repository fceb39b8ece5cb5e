#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "basil/transport/event_loop.hpp"
#include "basil/transport/transport.hpp"

namespace basil {

struct HttpEndpoint {
  std::string url;
  std::string ca_file{};      ///< Empty for the system's authorities.
  std::string client_cert{};  ///< With the next, for mutual TLS.
  std::string client_key{};
  std::string content_type = "application/xml";
};

bool is_http_url(std::string_view text);

/// POSTs each request. Connections are reused and certificates are always verified; redirects and
/// proxy variables are ignored.
std::unique_ptr<Transport> make_http_transport(EventLoop& loop, HttpEndpoint endpoint);

}  // namespace basil
