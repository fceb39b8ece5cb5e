#include "basil/client/connection.hpp"

#include "basil/transport/child_process.hpp"
#include "basil/transport/http_transport.hpp"
#include "basil/transport/xml_log.hpp"

namespace basil {

std::unique_ptr<Transport> make_transport(EventLoop& loop, const Settings& settings,
                                          std::function<void(const std::string&)> warn) {
  auto transport = is_http_url(settings.apbasil)
                       ? make_http_transport(loop, {settings.apbasil, settings.apbasil_ca_cert})
                       : std::make_unique<ProcessTransport>(loop, settings.apbasil);
  if (settings.xml_log.empty()) return transport;
  return log_exchanges(std::move(transport), settings.xml_log, std::move(warn));
}

ClientOptions client_options(const Settings& settings) {
  return {.dialect = dialect_of_engine(settings.alps_engine),
          .timeout = settings.apbasil_timeout,
          .max_concurrent_calls = settings.max_concurrent_calls};
}

}  // namespace basil
