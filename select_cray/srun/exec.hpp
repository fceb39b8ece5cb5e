// The few system calls that srun and cray-task share. Failures are thrown, and end the command.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <system_error>
#include <vector>

namespace select_cray::srun {

[[noreturn]] inline void throw_errno(const std::string& what) {
  throw std::system_error{errno, std::generic_category(), what};
}

inline const char* variable(const char* name) { return std::getenv(name); }

inline std::string text_of_variable(const char* name) {
  const char* const text = variable(name);
  return text != nullptr ? text : "";
}

inline void set_variable(const char* name, const std::string& value) {
  ::setenv(name, value.c_str(), 1);
}

inline std::vector<char*> c_strings(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (auto& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Finds the program on our own PATH. No shell sees the words.
[[noreturn]] inline void exec(std::vector<std::string> words, char* const* environment = environ) {
  ::execvpe(words.front().c_str(), c_strings(words).data(), environment);
  throw_errno("cannot run " + words.front());
}

/// Makes `path` the stream with this number.
inline void redirect(int stream, const std::string& path, int flags) {
  const int file = ::open(path.c_str(), flags, 0666);
  if (file < 0 || ::dup2(file, stream) < 0) throw_errno("cannot open " + path);
  if (file != stream) ::close(file);
}

}  // namespace select_cray::srun
