#pragma once

#include <curl/curl.h>

#include "basil/protocol/error.hpp"

namespace basil {

// clang-format off
#define BASIL_CURL_FUNCTIONS(F)                                                               \
  F(global_init) F(easy_init) F(easy_setopt) F(easy_getinfo) F(easy_cleanup) F(easy_strerror) \
  F(slist_append) F(slist_free_all) F(multi_init) F(multi_setopt) F(multi_add_handle)         \
  F(multi_remove_handle) F(multi_socket_action) F(multi_info_read) F(multi_cleanup)
// clang-format on

/// libcurl, loaded on first use. It pulls in some thirty libraries, which every job's slurmstepd
/// would otherwise load and never call.
struct CurlLibrary {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name.
#define BASIL_CURL_MEMBER(name) decltype(&curl_##name) name = nullptr;
  BASIL_CURL_FUNCTIONS(BASIL_CURL_MEMBER)
#undef BASIL_CURL_MEMBER
};

const Result<CurlLibrary>& curl_library();

}  // namespace basil
