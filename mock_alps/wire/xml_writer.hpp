#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mock_alps {

/// Writes XML as ALPS does: double quotes, one element a line, one space for each level.
class XmlWriter {
 public:
  /// Starts an element. attribute() may follow, then children or text(), then end().
  XmlWriter& begin(std::string_view name) {
    close_tag();
    text_.append(open_.size(), ' ').append("<").append(name);
    open_.push_back(name);
    in_tag_ = true;
    return *this;
  }

  XmlWriter& attribute(std::string_view name, std::string_view value) {
    text_.append(" ").append(name).append("=\"");
    append_escaped(value);
    text_ += '"';
    return *this;
  }

  XmlWriter& attribute(std::string_view name, std::integral auto value) {
    const fmt::format_int digits{value};
    text_.append(" ").append(name).append("=\"").append(digits.data(), digits.size()) += '"';
    return *this;
  }

  void end() {
    const auto name = open_.back();
    open_.pop_back();
    if (std::exchange(in_tag_, false)) {
      text_ += "/>\n";
    } else {
      text_.append(open_.size(), ' ').append("</").append(name).append(">\n");
    }
  }

  /// Ends the element with this as its only content.
  void text(std::string_view content) {
    text_ += '>';
    append_escaped(content);
    text_.append("</").append(open_.back()).append(">\n");
    open_.pop_back();
    in_tag_ = false;
  }

  /// Where the next child will start. With repeat(), it spares writing the same children again.
  std::size_t mark() {
    close_tag();
    return text_.size();
  }
  void repeat(std::size_t from, std::size_t to) { text_.append(text_, from, to - from); }

  std::string finish() {
    while (!open_.empty()) end();
    return std::move(text_);
  }

 private:
  void close_tag() {
    if (std::exchange(in_tag_, false)) text_ += ">\n";
  }

  // Slurm reads replies as US-ASCII, so all else becomes a character reference.
  void append_escaped(std::string_view value);

  std::string text_ = "<?xml version=\"1.0\"?>\n";
  std::vector<std::string_view> open_;
  bool in_tag_ = false;
};

}  // namespace mock_alps
