#include "basil/protocol/text_repair.hpp"

#include <cstring>
#include <utility>

#include "basil/protocol/text.hpp"

namespace basil {
namespace {

bool is_plain(signed char c) { return c >= ' ' || c == '\n' || c == '\t' || c == '\r'; }

// Every byte of a 50 MB inventory passes through here, so look at sixteen at a time.
bool all_plain(std::string_view bytes) {
  using Lanes = signed char __attribute__((vector_size(16)));
  Lanes odd{};
  for (; bytes.size() >= sizeof(Lanes); bytes.remove_prefix(sizeof(Lanes))) {
    Lanes lanes;
    std::memcpy(&lanes, bytes.data(), sizeof lanes);
    odd |= (lanes < ' ') & (lanes != '\n') & (lanes != '\t') & (lanes != '\r');
  }
  for (std::size_t lane = 0; lane < sizeof(Lanes); ++lane) {
    if (odd[lane] != 0) return false;
    if (lane < bytes.size() && !is_plain(static_cast<signed char>(bytes[lane]))) return false;
  }
  return true;
}

}  // namespace

std::string_view TextRepair::feed(std::string_view bytes) {
  if (unfinished_.empty() && all_plain(bytes)) return bytes;

  const std::string input = std::exchange(unfinished_, {}).append(bytes);
  repaired_.clear();
  for (std::string_view rest = input; !rest.empty();) {
    const auto byte = static_cast<unsigned char>(rest.front());
    const auto length = utf8_length(rest);
    if (length > rest.size()) {
      unfinished_ = rest;
      break;
    }
    const auto character = rest.substr(0, length);
    if (length == 0) {
      repaired_ += static_cast<char>(0xC0 | (byte >> 6));
      repaired_ += static_cast<char>(0x80 | (byte & 0x3F));
    } else if ((length == 1 && !is_plain(static_cast<signed char>(byte))) ||
               character == "\xEF\xBF\xBE" || character == "\xEF\xBF\xBF") {
      repaired_ += '?';
    } else {
      repaired_ += character;
    }
    rest.remove_prefix(length == 0 ? 1 : length);
  }
  return repaired_;
}

}  // namespace basil
