#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include <bit>
#include <filesystem>
#include <fstream>

#include "basil/protocol/error.hpp"

namespace testing_support {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

/// The error's text, or "no error".
template <class T>
std::string error_of(const basil::Result<T>& result) {
  return result ? "no error" : result.error().describe();
}

inline std::vector<basil::NodeId> node_ids(std::initializer_list<std::uint32_t> numbers) {
  std::vector<basil::NodeId> ids;
  for (const auto number : numbers) ids.emplace_back(number);
  return ids;
}

inline std::string success(const std::string& payload) {
  return R"(<BasilResponse protocol="1.2"><ResponseData status="SUCCESS" method="QUERY">)" +
         payload + "</ResponseData></BasilResponse>";
}

/// Latin-1 text as a Windows editor saves "Unicode".
inline std::string as_utf16(std::string_view text, std::endian order) {
  std::string bytes = "\xFF\xFE";
  for (const char c : text) bytes += {c, '\0'};
  for (std::size_t at = 0; order == std::endian::big && at < bytes.size(); at += 2)
    std::swap(bytes[at], bytes[at + 1]);
  return bytes;
}

class Scratch {
 public:
  Scratch() : path_{(std::filesystem::temp_directory_path() / "slurm-alps-test.XXXXXX").string()} {
    if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error{"mkdtemp failed"};
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  // NOLINTNEXTLINE(modernize-use-nodiscard): often the path is known already.
  std::string write(const std::string& name, const std::string& text) const {
    std::ofstream{*this / name} << text;
    return *this / name;
  }

  [[nodiscard]] std::string script(const std::string& body) const {
    auto path = write("script", "#!/bin/sh\n" + body + "\n");
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return path;
  }

 private:
  std::string path_;
};

}  // namespace testing_support
