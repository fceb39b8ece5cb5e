#pragma once

#include <charconv>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace basil {

std::string_view trim(std::string_view text);
std::string to_upper(std::string_view text);
bool equal_ignoring_case(std::string_view left, std::string_view right);
std::vector<std::string_view> split(std::string_view text, char separator);

/// One bounded line that is safe for a log or a terminal, whatever `text` holds.
std::string printable(std::string_view text, std::size_t limit = 200);

/// The length of the UTF-8 character that opens `text`: 0 if there is none, and more than
/// `text.size()` if it is valid so far but cut short.
std::size_t utf8_length(std::string_view text);

/// Decimal only, and nothing if the value does not fit.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  text = trim(text);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace basil
