#include "basil/transport/curl_library.hpp"

#include <dlfcn.h>

namespace basil {
namespace {

Result<CurlLibrary> load() {
  void* const handle = ::dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    return failure(Error::Kind::NotSent, std::string{"cannot load libcurl: "} + ::dlerror());
  }
  CurlLibrary curl;
  bool complete = true;
#define BASIL_CURL_LOAD(name)                                                        \
  curl.name = reinterpret_cast<decltype(curl.name)>(::dlsym(handle, "curl_" #name)); \
  complete = complete && curl.name != nullptr;
  BASIL_CURL_FUNCTIONS(BASIL_CURL_LOAD)
#undef BASIL_CURL_LOAD
  if (!complete || curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
    return failure(Error::Kind::NotSent, "cannot initialise libcurl");
  }
  return curl;
}

}  // namespace

const Result<CurlLibrary>& curl_library() {
  static const auto kLibrary = load();
  return kLibrary;
}

}  // namespace basil
