#include "basil/transport/http_transport.hpp"

#include <fmt/format.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <exception>
#include <map>

#include "basil/protocol/text.hpp"
#include "basil/transport/curl_library.hpp"

namespace basil {
namespace {

using Descriptor = boost::asio::posix::stream_descriptor;
using std::chrono::milliseconds;

// Where libcurl cannot be loaded, every call says so.
class BrokenTransport final : public Transport {
 public:
  BrokenTransport(EventLoop& loop, Error error) : loop_{loop}, error_{std::move(error)} {}
  void start(Exchange exchange) override {
    loop_.post([done = exchange.on_done, error = error_] { done(tl::unexpected{error}); });
  }

 private:
  EventLoop& loop_;
  Error error_;
};

class HttpTransport final : public Transport {
 public:
  HttpTransport(EventLoop& loop, const CurlLibrary& curl, HttpEndpoint endpoint)
      : loop_{loop}, curl_{curl}, endpoint_{std::move(endpoint)}, multi_{curl.multi_init()} {
    headers_ = curl_.slist_append(nullptr, ("Content-Type: " + endpoint_.content_type).c_str());
    headers_ = curl_.slist_append(headers_, "Expect:");
    curl_.multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_.multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
    curl_.multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_.multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
    curl_.multi_setopt(multi_, CURLMOPT_MAXCONNECTS, 16L);
  }

  ~HttpTransport() override {
    for (const auto& [easy, transfer] : transfers_) discard(easy);
    curl_.multi_cleanup(multi_);
    curl_.slist_free_all(headers_);
    for (const auto& [fd, socket] : sockets_) socket->descriptor.release();
  }

  void start(Exchange exchange) override {
    CURL* const easy = curl_.easy_init();
    if (easy == nullptr) throw std::bad_alloc{};
    auto& transfer =
        transfers_.emplace(easy, Transfer{this, easy, std::move(exchange)}).first->second;
    const auto set = [&](CURLoption option, auto value) { curl_.easy_setopt(easy, option, value); };
    const auto set_if_given = [&](CURLoption option, const std::string& value) {
      if (!value.empty()) set(option, value.c_str());
    };
    set(CURLOPT_URL, endpoint_.url.c_str());
    set(CURLOPT_PROXY, "");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_HTTPHEADER, headers_);
    set(CURLOPT_TCP_NODELAY, 1L);
    set(CURLOPT_POST, 1L);
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(transfer.exchange.request.size()));
    set(CURLOPT_READFUNCTION, give_request);
    set(CURLOPT_READDATA, &transfer);
    set(CURLOPT_SEEKFUNCTION, refuse_to_rewind);
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, &transfer);
    set(CURLOPT_ERRORBUFFER, transfer.detail.data());
    set_if_given(CURLOPT_CAINFO, endpoint_.ca_file);
    set_if_given(CURLOPT_SSLCERT, endpoint_.client_cert);
    set_if_given(CURLOPT_SSLKEY, endpoint_.client_key);
    if (!endpoint_.ca_file.empty()) set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    if (transfer.exchange.deadline != kNever) {
      const auto left = std::chrono::ceil<milliseconds>(transfer.exchange.deadline - loop_.now());
      set(CURLOPT_TIMEOUT_MS, std::max<long>(1, left.count()));
    }
    curl_.multi_add_handle(multi_, easy);
    rethrow_from_callbacks();
  }

 private:
  struct Transfer {
    HttpTransport* owner;
    CURL* easy;
    Exchange exchange;
    std::array<char, CURL_ERROR_SIZE> detail{};
    std::string error_page{};
    std::size_t sent_bytes = 0;
    bool stopped = false;
  };

  struct Socket {
    Descriptor descriptor;
    int wanted = 0;
    int awaited = 0;
  };

  // libcurl resends a request when a reused connection closes without a reply. That could make a
  // second reservation, so it gets each byte once and cannot go back. This works in every version.
  static std::size_t give_request(char* buffer, std::size_t size, std::size_t count, void* data) {
    auto& transfer = *static_cast<Transfer*>(data);
    const auto given = transfer.exchange.request.copy(buffer, size * count, transfer.sent_bytes);
    transfer.sent_bytes += given;
    return given;
  }

  static int refuse_to_rewind(void* /*data*/, curl_off_t /*offset*/, int /*origin*/) {
    return CURL_SEEKFUNC_FAIL;
  }

  // An exception must not pass through libcurl's C frames. The callback fails instead, and the
  // exception is thrown again once libcurl has returned.
  template <class Value, class Callback>
  Value guarded(Value on_failure, Callback callback) noexcept {
    try {
      return callback();
    } catch (...) {
      if (!thrown_) thrown_ = std::current_exception();
      return on_failure;
    }
  }

  void rethrow_from_callbacks() {
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  }

  static std::size_t on_body(char* bytes, std::size_t /*one*/, std::size_t size, void* data) {
    auto& transfer = *static_cast<Transfer*>(data);
    return transfer.owner->guarded(std::size_t{0}, [&] {
      if (transfer.owner->status_of(transfer) == 200) {
        transfer.stopped = !transfer.exchange.on_data({bytes, size});
      } else {
        transfer.error_page = printable({bytes, size}, 120);
        transfer.stopped = true;
      }
      return transfer.stopped ? 0 : size;
    });
  }

  static int on_timer(CURLM* /*multi*/, long timeout_ms, void* data) {
    auto& self = *static_cast<HttpTransport*>(data);
    return self.guarded(-1, [&] {
      self.alarm_.set(timeout_ms < 0 ? kNever : self.loop_.now() + milliseconds{timeout_ms},
                      [&self] { self.act(CURL_SOCKET_TIMEOUT, 0); });
      return 0;
    });
  }

  static int on_socket(CURL* /*easy*/, curl_socket_t fd, int what, void* data, void* /*unused*/) {
    auto& self = *static_cast<HttpTransport*>(data);
    return self.guarded(-1, [&] {
      self.watch(fd, what);
      return 0;
    });
  }

  void watch(curl_socket_t fd, int what) {
    if (what == CURL_POLL_REMOVE) {
      // libcurl owns the descriptor.
      if (const auto entry = sockets_.extract(fd)) entry.mapped()->descriptor.release();
      return;
    }
    if (!sockets_.contains(fd))
      sockets_.emplace(fd, std::make_shared<Socket>(Socket{Descriptor{loop_.context(), fd}}));
    const auto& socket = sockets_.at(fd);
    socket->wanted = what;
    await(socket);
  }

  void await(const std::shared_ptr<Socket>& socket) {
    for (const int direction : {CURL_POLL_IN, CURL_POLL_OUT}) {
      if ((socket->wanted & ~socket->awaited & direction) == 0) continue;
      socket->awaited |= direction;
      socket->descriptor.async_wait(
          direction == CURL_POLL_IN ? Descriptor::wait_read : Descriptor::wait_write,
          [this, direction, weak = std::weak_ptr{socket}](boost::system::error_code) {
            const auto ready = weak.lock();
            if (!ready) return;
            ready->awaited &= ~direction;
            act(ready->descriptor.native_handle(),
                direction == CURL_POLL_IN ? CURL_CSELECT_IN : CURL_CSELECT_OUT);
            if (ready->descriptor.is_open()) await(ready);
          });
    }
  }

  void act(curl_socket_t fd, int events) {
    int count = 0;
    curl_.multi_socket_action(multi_, fd, events, &count);
    while (const CURLMsg* message = curl_.multi_info_read(multi_, &count)) {
      CURL* const easy = message->easy_handle;
      auto finished = transfers_.extract(easy);
      auto result = outcome(finished.mapped(), message->data.result);
      discard(easy);
      loop_.post([done = std::move(finished.mapped().exchange.on_done),
                  result = std::move(result)] { done(result); });
    }
    rethrow_from_callbacks();
  }

  [[nodiscard]] Result<std::string> outcome(const Transfer& transfer, CURLcode code) const {
    const long status = status_of(transfer);
    if (status != 0 && status != 200) {
      return failure(Error::Kind::BadReply, fmt::format("{} answered HTTP {} {}", shown_url(),
                                                        status, transfer.error_page));
    }
    if (code == CURLE_OK || transfer.stopped) return std::string{};
    const char* reason =
        transfer.detail[0] != 0 ? transfer.detail.data() : curl_.easy_strerror(code);
    if (code == CURLE_SEND_FAIL_REWIND) reason = "the connection closed without a reply";
    const auto kind = transfer.sent_bytes == 0           ? Error::Kind::NotSent
                      : code == CURLE_OPERATION_TIMEDOUT ? Error::Kind::TimedOut
                                                         : Error::Kind::BadReply;
    return failure(kind, fmt::format("{}: {}", shown_url(), reason));
  }

  // Without any password in it.
  [[nodiscard]] std::string shown_url() const {
    std::string url = endpoint_.url;
    const auto host = url.find("://") + 3;
    const auto at = url.rfind('@', url.find('/', host));
    return at == std::string::npos ? url : url.erase(host, at + 1 - host);
  }

  [[nodiscard]] long status_of(const Transfer& transfer) const {
    long status = 0;
    curl_.easy_getinfo(transfer.easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  void discard(CURL* easy) {
    curl_.multi_remove_handle(multi_, easy);
    curl_.easy_cleanup(easy);
  }

  EventLoop& loop_;
  const CurlLibrary& curl_;
  HttpEndpoint endpoint_;
  CURLM* multi_;
  curl_slist* headers_ = nullptr;
  std::exception_ptr thrown_;
  Alarm alarm_{loop_};
  std::map<CURL*, Transfer> transfers_;
  std::map<curl_socket_t, std::shared_ptr<Socket>> sockets_;
};

}  // namespace

bool is_http_url(std::string_view text) {
  return equal_ignoring_case(text.substr(0, 7), "http://") ||
         equal_ignoring_case(text.substr(0, 8), "https://");
}

std::unique_ptr<Transport> make_http_transport(EventLoop& loop, HttpEndpoint endpoint) {
  const auto& curl = curl_library();
  if (!curl) return std::make_unique<BrokenTransport>(loop, curl.error());
  return std::make_unique<HttpTransport>(loop, *curl, std::move(endpoint));
}

}  // namespace basil
