#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "basil/protocol/error.hpp"
#include "basil/protocol/messages.hpp"

namespace basil {

/// The elements that mean something to us. All others are passed over, at any depth.
enum class Element : std::uint8_t {
  Other,
  Accelerator,
  AcceleratorAllocation,
  Application,
  BasilResponse,
  Command,
  ComputeUnit,
  Confirmed,
  Engine,
  Inventory,
  Label,
  Memory,
  MemoryAllocation,
  Message,
  Node,
  NodeArray,
  Nodes,
  Processor,
  ProcessorAllocation,
  Released,
  Reservation,
  ReservationArray,
  Reserved,
  ReservedNode,
  ReservedNodes,
  ResponseData,
  Segment,
  Socket,
  System,
};

Element element_named(std::string_view name);

/// A view of SAX2's attribute array: name, prefix, namespace, start of value, end of value.
class Attributes {
 public:
  Attributes(const unsigned char* const* fields, int count)
      : fields_{fields}, end_{fields + kFields * count} {}

  /// Empty if absent.
  std::string_view operator[](const char* name) const;

  [[nodiscard]] bool any_longer_than(std::ptrdiff_t limit) const {
    for (const auto* field = fields_; field != end_; field += kFields) {
      if (field[4] - field[3] > limit) return true;
    }
    return false;
  }

 private:
  static constexpr std::ptrdiff_t kFields = 5;
  const unsigned char* const* fields_;
  const unsigned char* const* end_;
};

/// Thrown for a reply that cannot be trusted or passes a limit. ReplyParser catches it.
struct UnusableReply : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Builds a Reply from the elements of a document, by name and never by depth.
class ReplyBuilder {
 public:
  void open(Element element, const Attributes& attributes);
  void close(Element element);
  void text(std::string_view text);
  [[nodiscard]] bool wants_text() const { return text_owner_ != Element::Other; }
  Result<Reply> finish() &&;

 private:
  void open_in_node(Element element, const Attributes& attributes);
  void open_in_reservation(Element element, const Attributes& attributes);
  void open_payload(Element element, const Attributes& attributes);
  void open_node(const Attributes& attributes);
  void open_reservation(const Attributes& attributes);
  void open_node_group(const Attributes& attributes);
  void close_text();
  void count_nodes(std::size_t count);
  void charge(std::size_t bytes);
  std::string keep(std::string_view text);
  std::string keep_word(std::string_view text);

  Reply reply_;
  std::optional<std::string> status_;
  Error refusal_{Error::Kind::Refused, {}};
  bool in_inventory_ = false;
  Node* node_ = nullptr;
  Reservation* reservation_ = nullptr;
  std::string last_allocation_;
  Element text_owner_ = Element::Other;
  std::string text_;
  std::size_t node_count_ = 0;
  std::size_t kept_bytes_ = 0;
};

}  // namespace basil
