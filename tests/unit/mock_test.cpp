#include <fmt/format.h>

#include <csignal>
#include <regex>
#include <set>

#include "tests/support/helpers.hpp"
#include "tests/support/virtual_alps.hpp"

namespace mock_alps {
namespace {

using namespace testing_support;

std::string ask(VirtualAlps& alps, const std::string& xml, const Caller& caller = {}) {
  std::string reply;
  alps.service.basil(xml, caller, [&](const Answer& answer) { reply = answer.text; });
  return reply;
}

std::string request(const std::string& protocol, const std::string& rest) {
  return fmt::format("<BasilRequest protocol='{}' {}</BasilRequest>", protocol, rest);
}

std::string reserve(const std::string& protocol, const std::string& param) {
  return request(protocol,
                 "method='RESERVE'><ReserveParamArray user_name='ines' batch_id='7'><ReserveParam "
                 "architecture='XT' " +
                     param + "</ReserveParam></ReserveParamArray>");
}

// Each kind of element under ResponseData once, as "depth Name(attributes)": all that a strict
// client cares about.
std::string outline(const std::string& reply) {
  static const std::regex kTag{R"(\n( +)<(\w+)([^>]*)>)"};
  static const std::regex kValue{R"(="[^"]*"|/$)"};
  std::set<std::string> seen;
  std::string text;
  for (std::sregex_iterator tag{reply.begin(), reply.end(), kTag}; tag != std::sregex_iterator{};
       ++tag) {
    const auto entry = fmt::format("{} {}({})", (*tag)[1].length() - 1, (*tag)[2].str(),
                                   std::regex_replace((*tag)[3].str(), kValue, "").erase(0, 1));
    if ((*tag)[1].length() > 1 && seen.insert(entry).second)
      text += (text.empty() ? "" : " ") + entry;
  }
  return text;
}

std::string inventory_outline(const std::string& engine, const std::string& protocol) {
  VirtualAlps alps{build_nodes("xk7", 1), {}, engine};
  alps.machine.reserve({"ines", "7", {{}}}, {});
  return outline(ask(alps, request(protocol, "method='QUERY' type='INVENTORY'>")));
}

TEST(MockReplies, AnInventoryHasExactlyTheShapeOfItsVersion) {
  const std::string node = "3 Node(node_id name architecture role state) ";
  const std::string routed = "3 Node(node_id router_id name architecture role state) ";
  const auto processors = [](int at, const char* attributes) {
    return fmt::format(
        "{} ProcessorArray() {} Processor({}) {} ProcessorAllocation(reservation_id) ", at, at + 1,
        attributes, at + 2);
  };
  const auto memory = [](int at) {
    return fmt::format(
        "{} MemoryArray() {} Memory(type page_size_kb page_count) {} "
        "MemoryAllocation(reservation_id page_count) ",
        at, at + 1, at + 2);
  };
  const auto segments = "4 SegmentArray() 5 Segment(ordinal) " +
                        processors(6, "ordinal architecture clock_mhz") + memory(6) +
                        "6 LabelArray() ";
  const auto sockets =
      "4 SocketArray() 5 Socket(ordinal architecture clock_mhz) 6 SegmentArray() 7 "
      "Segment(ordinal) 8 ComputeUnitArray() 9 ComputeUnit(ordinal) " +
      processors(10, "ordinal");
  const std::string gpus =
      "4 AcceleratorArray() 5 Accelerator(ordinal type state family memory_mb clock_mhz) ";
  const std::string reservation =
      "2 ReservationArray() 3 Reservation(reservation_id user_name account_name";
  const std::string applications =
      ") 4 ApplicationArray() 5 Application(application_id user_id group_id time_stamp) 6 "
      "CommandArray() 7 Command(width depth nppn memory architecture cmd)";
  const auto late = reservation + " time_stamp batch_id reservation_mode gpc_mode" + applications;
  const std::string top = "1 Inventory(timestamp mpp_host) 2 NodeArray(";

  EXPECT_EQ(inventory_outline("5.2.4", "1.0"), "1 Inventory() 2 NodeArray() " + node +
                                                   processors(4, "ordinal architecture clock_mhz") +
                                                   memory(4) + "4 LabelArray() " + reservation +
                                                   ")");
  EXPECT_EQ(inventory_outline("1.2.0", "1.1"), "1 Inventory() 2 NodeArray() " + node + segments +
                                                   reservation + " time_stamp batch_id" +
                                                   applications);
  EXPECT_EQ(inventory_outline("3.1.0", "1.1"), top + ") " + routed + segments + late);
  EXPECT_EQ(inventory_outline("5.0.2", "1.2"),
            top + "changecount) " + routed + segments + gpus + late);
  const auto modern = top + "changecount schedchangecount) " + node + sockets;
  EXPECT_EQ(inventory_outline("5.2.1", "1.3"),
            modern + "8 LabelArray() " + memory(4) + gpus + late);
  for (const char* protocol : {"1.3", "1.4", "1.7"})
    EXPECT_EQ(inventory_outline("5.2.4", protocol),
              modern + memory(8) + "8 LabelArray() " + gpus + late);
}

TEST(MockRequests, AWordIsRefusedBeforeTheVersionThatBroughtIt) {
  const std::string gpu = "><AccelParamArray><AccelParam type='GPU'/></AccelParamArray>";
  for (const auto& [rest, before, since] : {std::tuple{std::string{"nppcu='1'>"}, "1.2", "1.3"},
                                            {"p-state='1'>", "1.3", "1.4"},
                                            {"p-governor='x'>", "1.3", "1.4"},
                                            {"reservation_mode='SHARED'>", "1.0", "1.1"},
                                            {gpu, "1.1", "1.2"}}) {
    VirtualAlps alps{build_nodes("xk7", 1)};
    EXPECT_THAT(ask(alps, reserve(before, "width='1' " + rest)), HasSubstr(" has no ")) << rest;
    EXPECT_THAT(ask(alps, reserve(since, "width='1' " + rest)), HasSubstr("SUCCESS")) << rest;
  }
  VirtualAlps early{tiny_nodes(1), {}, "1.2.0"};
  EXPECT_THAT(ask(early, reserve("1.1", "width='1' reservation_mode='SHARED'>")),
              HasSubstr("no attribute reservation_mode"));
  EXPECT_THAT(ask(early, reserve("1.1", "width='1' npnn='1'>")), HasSubstr("no attribute npnn"));
  EXPECT_THAT(ask(early, reserve("1.1", "width='1'><NodeParam>0</NodeParam>")),
              HasSubstr("no element NodeParam in ReserveParam"));
  // Torque's spellings.
  EXPECT_THAT(ask(early, reserve("1.0", "width='1'>")), HasSubstr("SUCCESS"));
  EXPECT_THAT(ask(early, request("1.0", "method='CONFIRM' reservation_id='1' pagg_id='5'>")),
              HasSubstr("no attribute pagg_id"));
  EXPECT_THAT(ask(early, request("1.1", "method='CONFIRM' reservation_id='1' pagg_id='5'>")),
              HasSubstr("SUCCESS"));
}

TEST(MockReplies, AReservationIsListedInTheModeThatItAskedFor) {
  for (const auto& [asked, listed] : {std::pair{"reservation_mode='EXCLUSIVE'>", "EXCLUSIVE"},
                                      {"reservation_mode='SHARED'>", "SHARED"},
                                      {">", "SHARED"}}) {
    VirtualAlps alps{tiny_nodes(1)};
    ask(alps, reserve("1.4", fmt::format("width='1' {}", asked)));
    EXPECT_THAT(ask(alps, request("1.4", "method='QUERY' type='INVENTORY'>")),
                HasSubstr(fmt::format(R"(reservation_mode="{}")", listed)));
  }
}

TEST(MockRequests, AMemorySizeOfZeroAsksForAllOfIt) {
  VirtualAlps alps{build_nodes("xc40", 1)};
  ask(alps, reserve("1.3",
                    "width='2' nppn='2'><MemoryParamArray><MemoryParam type='OS' "
                    "size_mb='0'/></MemoryParamArray>"));
  EXPECT_EQ(alps.machine.reservations().at(1).shares.at(0).memory_mb, 65536U);
}

TEST(MockReplies, OneReservationIsHandledAtSeveralVersions) {
  VirtualAlps alps{tiny_nodes(4), {.cleanup_delay = 9s}};
  EXPECT_EQ(outline(ask(alps, reserve("1.0", "width='1'>"))),
            "1 Reserved(reservation_id admin_cookie alloc_cookie)");
  EXPECT_EQ(outline(ask(alps, reserve("1.3", "width ='1'>"))),
            "1 Reserved(reservation_id) 2 ReservedNodeArray() 3 ReservedNode(node_id)");
  EXPECT_THAT(ask(alps, reserve("1.7", "width='4'>")),
              HasSubstr("<ReservedNodes>2-3</ReservedNodes>"));
  EXPECT_EQ(
      outline(ask(
          alps,
          request("1.0", "method='CONFIRM' reservation_id='2' job_name='7' admin_cookie='5'>"))),
      "1 Confirmed()");
  EXPECT_THAT(ask(alps, request("1.1", "method='CONFIRM' reservation_id='1' pagg_id='-2'>")),
              HasSubstr(R"(<Confirmed reservation_id="1" pagg_id="18446744073709551614"/>)"));
  for (const auto& [protocol, expected] :
       {std::pair{"1.0", ""}, {"1.1", "reservation_id"}, {"1.2", "reservation_id claims"}}) {
    EXPECT_EQ(outline(ask(alps, request(protocol, "method='RELEASE' reservation_id='2'>"))),
              fmt::format("1 Released({})", expected));
  }
}

TEST(MockReplies, EveryFailureHasClassSourceAndOneShortMessage) {
  VirtualAlps alps{tiny_nodes(1), {}, "5.0.2"};
  for (const auto& [xml, source] : std::map<std::string, std::string>{
           {"", "PARSER"},
           {"<a", "PARSER"},
           {"<!DOCTYPE a [<!ENTITY e 'x'>]>" + request("1.0", "method='QUERY' type='ENGINE'>"),
            "PARSER"},
           {request("1.4", "method='QUERY' type='ENGINE'>"), "SYNTAX"},
           {request("1.2", "method='%n'>"), "SYNTAX"},
           {request("1.2", "method='QUERY' type='TOPOLOGY'>"), "SYNTAX"},
           {reserve("1.2", "width='0'>"), "SYNTAX"},
           {reserve("1.2", "width='99'>"), "BACKEND"},
           {request("1.2", "method='RELEASE' reservation_id='9'>"), "BACKEND"}}) {
    const auto reply = ask(alps, xml);
    EXPECT_THAT(reply,
                HasSubstr(fmt::format(R"(error_class="PERMANENT" error_source="{}")", source)))
        << xml;
    EXPECT_EQ(outline(reply), "1 Message(severity)");
    EXPECT_THAT(reply, Not(HasSubstr("%")));
  }
}

TEST(MockReserve, ChecksThatTheRequestFits) {
  VirtualAlps alps{build_nodes("xe6:2,xk7:1", 0)};
  const std::string on_first = "><NodeParamArray><NodeParam>0</NodeParam></NodeParamArray>";
  for (const auto& param :
       {"width='33'" + on_first, "width='2' depth='17'" + on_first,
        "width='17' nppcu='1'" + on_first,
        "width='2'" + on_first +
            "<MemoryParamArray><MemoryParam size_mb='20000'/></MemoryParamArray>",
        "width='1'" + on_first + "<AccelParamArray><AccelParam type='GPU'/></AccelParamArray>",
        "width='1'" + on_first +
            "<LabelParamArray><LabelParam name='big' type='HARD' "
            "disposition='ATTRACT'/></LabelParamArray>",
        std::string{"width='64'><NodeParamArray><NodeParam>0</NodeParam><NodeParam>1</NodeParam></"
                    "NodeParamArray>"}}) {
    EXPECT_THAT(ask(alps, reserve("1.7", param)), HasSubstr("user NID list is short")) << param;
  }
  EXPECT_THAT(
      ask(alps,
          reserve("1.7", "width='1'><AccelParamArray><AccelParam type='GPU'/></AccelParamArray>")),
      HasSubstr(">2</ReservedNodes>"));
  EXPECT_THAT(ask(alps, reserve("1.7", "width='65'>")), HasSubstr("TRANSIENT"));
  EXPECT_EQ(alps.machine.conflicts(), 0U);
  ask(alps, reserve("1.7", "width='1'" + on_first));
  ask(alps, reserve("1.7", "width='1'" + on_first));
  EXPECT_EQ(alps.machine.conflicts(), 1U);
}

TEST(MockLifeCycle, ReleaseKillsNothingBarsNewClaimsAndLingersAfterTheLast) {
  VirtualAlps alps{tiny_nodes(1), {.cleanup_delay = 5s, .health_check_delay = 20s}};
  alps.machine.on_signal = [](Apid, int) { FAIL() << "RELEASE sent a signal"; };
  for (const bool abnormally : {false, true}) {
    const auto id = alps.occupy(0).value();
    const auto apid = alps.run_application(0);
    EXPECT_EQ(alps.machine.release(id, {}, {}), 1U);
    EXPECT_THROW(alps.run_application(0), Refusal);
    alps.run_for(1h);
    alps.machine.application_ended(apid, abnormally);
    alps.run_for(abnormally ? 24999ms : 4999ms);
    EXPECT_EQ(alps.machine.release(id, {}, {}), 0U);
    alps.run_for(2ms);
    EXPECT_THAT(alps.machine.reservations(), IsEmpty());
  }
}

TEST(MockLifeCycle, OnlyAnUnconfirmedReservationExpiresOrIsLostInARestart) {
  VirtualAlps alps{tiny_nodes(2)};
  alps.occupy(0);
  alps.machine.reserve({"ines", "8", {{}}}, {});
  alps.run_for(119s);
  EXPECT_EQ(alps.machine.reservations().size(), 2U);
  alps.run_for(2s);
  EXPECT_EQ(alps.machine.reservations().size(), 1U);
  alps.machine.reserve({"ines", "9", {{}}}, {});
  alps.machine.restart(3s, false);
  EXPECT_EQ(alps.machine.reservations().size(), 1U);
  EXPECT_TRUE(alps.machine.is_down());
  alps.run_for(3s);
  EXPECT_FALSE(alps.machine.is_down());
}

TEST(MockLifeCycle, OtherUsersCannotTouchWhatIsNotTheirs) {
  VirtualAlps alps{tiny_nodes(2)};
  const Caller olga{"olga", 1501, 100, false};
  const auto id = alps.occupy(0).value();
  const auto apid = alps.run_application(0);
  EXPECT_THROW(alps.machine.release(id, {}, olga), Refusal);
  EXPECT_THROW(alps.machine.signal(apid, SIGKILL, olga), Refusal);
  EXPECT_THROW(alps.machine.start_switch(id, true, olga), Refusal);
  EXPECT_THROW(alps.machine.launch({olga, {1000}, {{}}}), Refusal);
  EXPECT_THAT(ask(alps, reserve("1.2", "width='1'>"), olga), HasSubstr("permission denied"));
  EXPECT_NO_THROW(alps.machine.release(id, {}, {"ines", 1500, 100, false}));
}

TEST(MockLifeCycle, AnExclusiveReservationCannotBeSuspended) {
  VirtualAlps alps{tiny_nodes(1)};
  ask(alps, reserve("1.4", "width='1' reservation_mode='EXCLUSIVE'>"));
  EXPECT_THAT(ask(alps, request("1.4",
                                "method='SWITCH'><ReservationArray><Reservation reservation_id='1' "
                                "action='OUT'/></ReservationArray>")),
              HasSubstr("apsched: at least resid 1 is exclusive"));
}

TEST(MockFaults, RepeatFromTheSeed) {
  const auto pattern = [](std::uint64_t seed) {
    VirtualAlps alps{tiny_nodes(1), {.seed = seed}};
    alps.fault("lose-reply:probability=0.5");
    std::string lost;
    for (int call = 0; call < 64; ++call)
      lost += ask(alps, request("1.0", "method='QUERY' type='ENGINE'>")).empty() ? 'x' : '.';
    return lost;
  };
  EXPECT_EQ(pattern(5), pattern(5));
  EXPECT_NE(pattern(5), pattern(6));
}

}  // namespace
}  // namespace mock_alps
