#pragma once

#include <memory>
#include <string_view>

#include "basil/protocol/error.hpp"
#include "basil/protocol/messages.hpp"

namespace basil {

/// Parses one reply as it arrives, in pieces of any size, without building a document tree.
/// A DTD is refused, so no entity is ever expanded or fetched.
class ReplyParser {
 public:
  ReplyParser();
  ~ReplyParser();
  ReplyParser(const ReplyParser&) = delete;
  ReplyParser& operator=(const ReplyParser&) = delete;

  /// False once the reply is beyond saving; finish() then says why.
  bool feed(std::string_view bytes);

  /// Call once, at the end of the input. ALPS's FAILURE comes back as an Error.
  Result<Reply> finish();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

Result<Reply> parse_reply(std::string_view document);

}  // namespace basil
