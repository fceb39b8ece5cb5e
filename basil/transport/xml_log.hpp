// The XMLLog file. Each exchange is one entry, appended with one write:
//
//   === BASIL-LOG 1 <UTC time> pid=<pid> request=<bytes> reply=<bytes> whole=<0 or 1>
//   <request><reply>
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "basil/transport/transport.hpp"

namespace basil {

/// At this size the file becomes FILE.1 and a new one starts. A longer reply is cut.
inline constexpr std::size_t kXmlLogBytes = std::size_t{64} << 20;

/// Passes everything to `inner` and logs it. Trouble with the file goes to `warn`, once, and
/// never fails a call.
std::unique_ptr<Transport> log_exchanges(std::unique_ptr<Transport> inner, std::string path,
                                         std::function<void(const std::string&)> warn,
                                         std::size_t cap = kXmlLogBytes);

struct XmlLogEntry {
  std::string_view time;
  std::string_view request;
  std::string_view reply;
};

bool looks_like_xml_log(std::string_view start);

/// Passes over damaged entries, such as one that a full disk cut short.
std::vector<XmlLogEntry> split_xml_log(std::string_view contents);

}  // namespace basil
