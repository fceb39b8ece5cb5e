// Past any of these a reply is refused. They admit a 1 GB inventory of 200,000 nodes.
#pragma once

#include <cstddef>

namespace basil::limits {

inline constexpr std::size_t kReplyBytes = std::size_t{1280} << 20;
inline constexpr std::size_t kDepth = 64;
inline constexpr std::size_t kAttributeBytes = std::size_t{16} << 10;
/// One tag, comment or processing instruction. libxml2 buffers each whole.
inline constexpr std::size_t kMarkupBytes = std::size_t{128} << 10;
/// Text between two elements.
inline constexpr std::size_t kTextBytes = std::size_t{8} << 20;
/// Distinct element and attribute names. libxml2 keeps each, and slows down as they grow.
inline constexpr int kNames = 10'000;
/// What is kept of a reply. Growing containers can briefly triple it.
inline constexpr std::size_t kKeptBytes = std::size_t{144} << 20;

}  // namespace basil::limits
