#include "basil/protocol/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace basil {
namespace {

// Not std::toupper: the host daemon's locale must not matter.
char upper(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; }
bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

}  // namespace

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string to_upper(std::string_view text) {
  std::string result{text};
  std::ranges::transform(result, result.begin(), upper);
  return result;
}

bool equal_ignoring_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, upper, upper);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::size_t utf8_length(std::string_view text) {
  const auto byte = [&](std::size_t index) { return static_cast<unsigned char>(text[index]); };
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range excludes overlong forms, surrogates and values past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (std::size_t index = 1; index < std::min(length, text.size()); ++index) {
    if (byte(index) < low || byte(index) > high) return 0;
    low = 0x80;
    high = 0xBF;
  }
  return length;
}

std::string printable(std::string_view text, std::size_t limit) {
  text = trim(text);
  std::string line;
  while (!text.empty() && line.size() < limit) {
    const auto byte = static_cast<unsigned char>(text.front());
    std::size_t length = utf8_length(text);
    const bool control =
        byte < 0x20 || byte == 0x7F || (byte == 0xC2 && text.size() > 1 && (text[1] & 0x60) == 0);
    if (is_space(text.front())) {
      if (!line.ends_with(' ')) line += ' ';
    } else if (control || length == 0 || length > text.size()) {
      line += fmt::format("\\x{:02x}", byte);
      length = 1;
    } else {
      line += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return text.empty() ? line : line + "...";
}

}  // namespace basil
