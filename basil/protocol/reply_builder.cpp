#include "basil/protocol/reply_builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "basil/protocol/node_list.hpp"
#include "basil/protocol/reply_limits.hpp"
#include "basil/protocol/text.hpp"

namespace basil {
namespace {

constexpr std::size_t kMaxMessageBytes = 4096;
constexpr std::size_t kMaxItemsPerNode = 1024;

template <class Number = std::uint32_t>
Number number_or_zero(std::string_view text) {
  return parse_number<Number>(text).value_or(0);
}

// A guessed id could free or kill the wrong thing, so a bad one spoils the whole reply.
template <class IdType>
IdType required_id(const Attributes& attributes, const char* name) {
  const auto value = parse_number<typename IdType::Value>(attributes[name]);
  if (!value) {
    throw UnusableReply{
        fmt::format("{}=\"{}\" is not a valid id", name, printable(attributes[name], 40))};
  }
  return IdType{*value};
}

std::optional<ReservationId> echoed_id(const Attributes& attributes) {
  if (attributes["reservation_id"].empty()) return std::nullopt;
  return required_id<ReservationId>(attributes, "reservation_id");
}

std::uint64_t memory_kb(const Attributes& attributes) {
  return number_or_zero<std::uint64_t>(attributes["page_size_kb"]) *
         number_or_zero<std::uint64_t>(attributes["page_count"]);
}

template <class Item>
void add_once(std::vector<Item>& items, Item item) {
  if (std::ranges::find(items, item) != items.end()) return;
  if (items.size() == kMaxItemsPerNode) {
    throw UnusableReply{
        fmt::format("a node has more than {} labels or reservations", kMaxItemsPerNode)};
  }
  items.push_back(std::move(item));
}

}  // namespace

Element element_named(std::string_view name) {
  using enum Element;
  static const std::map<std::string_view, Element> kElements{
      {"Accelerator", Accelerator},
      {"AcceleratorAllocation", AcceleratorAllocation},
      {"Application", Application},
      {"BasilResponse", BasilResponse},
      {"Command", Command},
      {"ComputeUnit", ComputeUnit},
      {"Confirmed", Confirmed},
      {"Engine", Engine},
      {"Inventory", Inventory},
      {"Label", Label},
      {"Memory", Memory},
      {"MemoryAllocation", MemoryAllocation},
      {"Message", Message},
      {"Node", Node},
      {"NodeArray", NodeArray},
      {"Nodes", Nodes},
      {"Processor", Processor},
      {"ProcessorAllocation", ProcessorAllocation},
      {"Released", Released},
      {"Reservation", Reservation},
      {"ReservationArray", ReservationArray},
      {"Reserved", Reserved},
      {"ReservedNode", ReservedNode},
      {"ReservedNodes", ReservedNodes},
      {"ResponseData", ResponseData},
      {"Segment", Segment},
      {"Socket", Socket},
      {"System", System},
  };
  const auto found = kElements.find(name);
  return found == kElements.end() ? Other : found->second;
}

std::string_view Attributes::operator[](const char* name) const {
  for (const auto* field = fields_; field != end_; field += kFields) {
    const auto* const key = reinterpret_cast<const char*>(field[0]);
    if (*key == *name && std::strcmp(key, name) == 0) {
      return {reinterpret_cast<const char*>(field[3]), reinterpret_cast<const char*>(field[4])};
    }
  }
  return {};
}

void ReplyBuilder::open(Element element, const Attributes& attributes) {
  if (element == Element::Message) {
    if (!wants_text()) text_owner_ = element;
  } else if (node_ != nullptr) {
    open_in_node(element, attributes);
  } else if (reservation_ != nullptr) {
    open_in_reservation(element, attributes);
  } else {
    open_payload(element, attributes);
  }
}

void ReplyBuilder::open_in_node(Element element, const Attributes& attributes) {
  switch (element) {
    case Element::Processor:
      ++node_->cpus;
      break;
    case Element::ComputeUnit:
      ++node_->compute_units;
      break;
    case Element::Segment:
      ++node_->segments;
      break;
    case Element::Socket:
      ++node_->sockets;
      break;
    case Element::Memory:
      node_->memory_kb += memory_kb(attributes);
      break;
    case Element::ProcessorAllocation:
    case Element::MemoryAllocation:
    case Element::AcceleratorAllocation:
      // Every processor of a busy node repeats the same id.
      if (node_->reservations.empty() || attributes["reservation_id"] != last_allocation_) {
        last_allocation_ = attributes["reservation_id"];
        charge(sizeof(ReservationId));
        add_once(node_->reservations, required_id<ReservationId>(attributes, "reservation_id"));
      }
      break;
    case Element::Accelerator:
      charge(sizeof(Accelerator));
      node_->accelerators.push_back({keep(attributes["family"]), keep_word(attributes["state"]),
                                     number_or_zero(attributes["memory_mb"]),
                                     number_or_zero(attributes["clock_mhz"])});
      break;
    case Element::Label: {
      const auto before = node_->labels.size();
      const auto kept_before = kept_bytes_;
      charge(sizeof(Label));
      add_once(node_->labels, Label{keep(attributes["name"]), keep_word(attributes["type"]),
                                    keep_word(attributes["disposition"])});
      if (node_->labels.size() == before) kept_bytes_ = kept_before;
      break;
    }
    case Element::Node:
      throw UnusableReply{"a Node lies inside another"};
    default:
      break;
  }
}

void ReplyBuilder::open_in_reservation(Element element, const Attributes& attributes) {
  auto& applications = reservation_->applications;
  if (element == Element::Application) {
    charge(sizeof(Application));
    applications.push_back({required_id<ApplicationId>(attributes, "application_id"),
                            parse_number<std::int64_t>(attributes["time_stamp"]),
                            {}});
  } else if (element == Element::Command && !applications.empty()) {
    charge(sizeof(Command));
    applications.back().commands.push_back(
        {keep(attributes["cmd"]), number_or_zero(attributes["width"]),
         number_or_zero(attributes["depth"]), number_or_zero(attributes["nppn"]),
         number_or_zero(attributes["memory"])});
  } else if (element == Element::Reservation) {
    throw UnusableReply{"a Reservation lies inside another"};
  }
}

void ReplyBuilder::open_payload(Element element, const Attributes& attributes) {
  switch (element) {
    case Element::BasilResponse:
      reply_.protocol = attributes["protocol"];
      break;
    case Element::ResponseData:
      if (status_) throw UnusableReply{"there is more than one ResponseData"};
      status_ = to_upper(trim(attributes["status"]));
      reply_.method = attributes["method"];
      refusal_.alps_class = to_upper(attributes["error_class"]);
      refusal_.alps_source = to_upper(attributes["error_source"]);
      break;
    case Element::Engine:
      reply_.engine = Engine{keep(attributes["name"]), keep(attributes["version"]), {}};
      for (const auto protocol : split(attributes["basil_support"], ',')) {
        if (!trim(protocol).empty()) reply_.engine->protocols.emplace_back(trim(protocol));
      }
      break;
    case Element::Inventory:
      if (!reply_.inventory) reply_.inventory.emplace();
      reply_.inventory->host = attributes["mpp_host"];
      reply_.inventory->time_stamp = parse_number<std::int64_t>(attributes["timestamp"]);
      in_inventory_ = true;
      break;
    case Element::NodeArray:
      if (in_inventory_) reply_.inventory->has_nodes = true;
      break;
    case Element::ReservationArray:
      if (in_inventory_) reply_.inventory->has_reservations = true;
      break;
    case Element::Node:
      if (in_inventory_) open_node(attributes);
      break;
    case Element::Reservation:
      open_reservation(attributes);
      break;
    case Element::System:
      if (!reply_.system) reply_.system.emplace();
      break;
    case Element::Nodes:
      if (reply_.system && !wants_text()) open_node_group(attributes);
      break;
    case Element::Reserved:
      reply_.reserved = Reserved{required_id<ReservationId>(attributes, "reservation_id"), {}};
      if (reply_.reserved->id.value() == 0) throw UnusableReply{"reservation id 0 is invalid"};
      break;
    case Element::ReservedNode:
      if (!reply_.reserved) break;
      count_nodes(1);
      reply_.reserved->nodes.push_back(required_id<NodeId>(attributes, "node_id"));
      break;
    case Element::ReservedNodes:
      if (reply_.reserved && !wants_text()) text_owner_ = element;
      break;
    case Element::Confirmed:
      reply_.confirmed = Confirmed{echoed_id(attributes)};
      break;
    case Element::Released:
      reply_.released =
          Released{echoed_id(attributes), parse_number<std::uint32_t>(attributes["claims"])};
      break;
    default:
      break;
  }
}

void ReplyBuilder::open_node(const Attributes& attributes) {
  count_nodes(1);
  charge(sizeof(Node));
  node_ = &reply_.inventory->nodes.emplace_back();
  node_->id = required_id<NodeId>(attributes, "node_id");
  node_->name = keep(attributes["name"]);
  node_->role = keep_word(attributes["role"]);
  node_->state = keep_word(attributes["state"]);
}

void ReplyBuilder::open_reservation(const Attributes& attributes) {
  const auto id = required_id<ReservationId>(attributes, "reservation_id");
  charge(sizeof(Reservation));
  if (!in_inventory_) {
    reply_.statuses.push_back({id, keep_word(attributes["status"])});
    return;
  }
  reservation_ = &reply_.inventory->reservations.emplace_back();
  reservation_->id = id;
  reservation_->user = keep(attributes["user_name"]);
  reservation_->account = keep(attributes["account_name"]);
  reservation_->batch_id = keep(attributes["batch_id"]);
  reservation_->time_stamp = parse_number<std::int64_t>(attributes["time_stamp"]);
}

void ReplyBuilder::open_node_group(const Attributes& attributes) {
  charge(sizeof(NodeGroup));
  auto& group = reply_.system->emplace_back();
  auto& shape = group.shape;
  shape.role = keep_word(attributes["role"]);
  shape.state = keep_word(attributes["state"]);
  shape.compute_units = number_or_zero(attributes["compute_units"]);
  shape.cpus = shape.compute_units * number_or_zero(attributes["cpus_per_cu"]);
  shape.segments = number_or_zero<std::uint16_t>(attributes["numa_nodes"]);
  shape.sockets = number_or_zero<std::uint16_t>(attributes["dies"]);
  shape.memory_kb = memory_kb(attributes);
  if (!attributes["accels"].empty()) {
    shape.accelerators.push_back(
        {keep(attributes["accels"]), keep_word(attributes["accel_state"])});
  }
  group.numa_config = keep(attributes["numa_cfg"]);
  group.hbm_mb = parse_number<std::uint32_t>(attributes["hbm_size_mb"]);
  group.hbm_cache_percent = parse_number<std::uint32_t>(attributes["hbm_cache_pct"]);
  text_owner_ = Element::Nodes;
}

void ReplyBuilder::close(Element element) {
  if (element == Element::Node) {
    node_ = nullptr;
  } else if (element == Element::Reservation) {
    reservation_ = nullptr;
  } else if (element == Element::Inventory) {
    in_inventory_ = false;
  } else if (element == text_owner_ && wants_text()) {
    close_text();
  }
}

void ReplyBuilder::text(std::string_view text) {
  text_ += text;
  charge(text.size());
}

void ReplyBuilder::close_text() {
  if (text_owner_ == Element::Message) {
    auto& message = refusal_.text;
    if (message.size() < kMaxMessageBytes && !trim(text_).empty()) {
      if (!message.empty()) message += "; ";
      message += trim(text_).substr(0, kMaxMessageBytes);
    }
  } else {
    const auto nodes = parse_node_list(text_);
    if (!nodes) throw UnusableReply{nodes.error().text};
    count_nodes(nodes->size());
    auto& into =
        text_owner_ == Element::Nodes ? reply_.system->back().nodes : reply_.reserved->nodes;
    into.insert(into.end(), nodes->begin(), nodes->end());
  }
  text_.clear();
  text_owner_ = Element::Other;
}

void ReplyBuilder::count_nodes(std::size_t count) {
  node_count_ += count;
  if (node_count_ > kMaxNodes) {
    throw UnusableReply{fmt::format("it passes the limit of {} nodes", kMaxNodes)};
  }
}

void ReplyBuilder::charge(std::size_t bytes) {
  kept_bytes_ += bytes;
  if (kept_bytes_ > limits::kKeptBytes) {
    throw UnusableReply{
        fmt::format("its contents pass the limit of {} MiB in memory", limits::kKeptBytes >> 20)};
  }
}

std::string ReplyBuilder::keep(std::string_view text) {
  charge(text.size());
  return std::string{text};
}

std::string ReplyBuilder::keep_word(std::string_view text) {
  charge(text.size());
  return trim(text).empty() ? "UNKNOWN" : to_upper(trim(text));
}

Result<Reply> ReplyBuilder::finish() && {
  if (status_ == "SUCCESS") return std::move(reply_);
  if (status_ == "FAILURE") return tl::unexpected{std::move(refusal_)};
  throw UnusableReply{"it has no ResponseData that says SUCCESS or FAILURE"};
}

}  // namespace basil
