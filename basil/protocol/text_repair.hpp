#pragma once

#include <string>
#include <string_view>

namespace basil {

/// Turns a byte stream into UTF-8 that XML allows. ALPS copies users' command names into its
/// replies, and one odd byte there must not hide the whole machine. Bytes that are not UTF-8 are
/// read as Latin-1, and control characters become '?'.
class TextRepair {
 public:
  /// The result is valid until the next call. Clean ASCII is not copied.
  std::string_view feed(std::string_view bytes);

 private:
  std::string unfinished_;  ///< The start of a character that the last piece cut.
  std::string repaired_;
};

}  // namespace basil
