#include "mock_alps/wire/xml_writer.hpp"

#include <libxml/chvalid.h>
#include <libxml/xmlstring.h>

namespace mock_alps {

void XmlWriter::append_escaped(std::string_view value) {
  while (!value.empty()) {
    int length = 1;
    const char c = value.front();
    if (c == '&' || c == '<' || c == '>' || c == '"') {
      text_ += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&quot;";
    } else if (c >= ' ' && c <= '~') {
      text_ += c;
    } else {
      length = static_cast<int>(std::min<std::size_t>(value.size(), 4));
      const int code =
          xmlGetUTF8Char(reinterpret_cast<const unsigned char*>(value.data()), &length);
      text_ += code > 0 && xmlIsCharQ(code) ? fmt::format("&#{};", code) : "?";
    }
    value.remove_prefix(static_cast<std::size_t>(std::max(length, 1)));
  }
}

}  // namespace mock_alps
