#include "basil/client/procedures.hpp"
#include "basil/protocol/node_list.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/virtual_alps.hpp"

namespace basil {
namespace {

using namespace testing_support;

struct Site : VirtualAlps {
  explicit Site(std::vector<mock_alps::Node> nodes = tiny_nodes(4),
                const std::string& engine = "5.2.4", std::optional<Dialect> dialect = {})
      : VirtualAlps{std::move(nodes), {}, engine}, client{process, process, {dialect, 5s}} {}

  Result<Inventory> inventory() {
    return wait<Inventory>(
        [&](const auto& done) { client.inventory(InventoryScope::Everything, done); });
  }
  Result<Reserved> reserve(const ReserveRequest& request) {
    return wait<Reserved>([&](const auto& done) { reserve_or_find(client, request, done); });
  }
  Result<void> confirm(ReservationId id) {
    return wait<void>([&](const auto& done) {
      confirm_patiently(client, {id, "7", PaggId{5}, clock.now() + 20s}, done);
    });
  }
  Result<void> change(ReservationId id, SwitchAction action) {
    return wait<void>([&](const auto& done) { switch_and_wait(client, id, action, done); });
  }

  VirtualProcess process{*this};
  Client client;
};

ReserveRequest one_node() { return {"ines", "7", {{}}}; }

TEST(Client, NegotiatesOnceAndPicksTheNewestCommonVersion) {
  for (const auto& [engine, dialect] : std::map<std::string, Dialect>{{"1.2.0", Dialect::V1_1Early},
                                                                      {"1.3.0", Dialect::V1_1},
                                                                      {"3.1.0", Dialect::V1_1},
                                                                      {"5.0.2", Dialect::V1_2},
                                                                      {"5.1.0", Dialect::V1_3},
                                                                      {"5.2.1", Dialect::V1_4},
                                                                      {"6.0.0", Dialect::V1_7}}) {
    Site site{tiny_nodes(1), engine};
    site.client.inventory(InventoryScope::Everything, [](const auto&) {});
    ASSERT_TRUE(site.inventory()) << engine;
    EXPECT_EQ(site.client.dialect(), dialect) << engine;
    EXPECT_EQ(site.service.statistics().queries["ENGINE"], 1U);
  }
  EXPECT_THAT(error_of(negotiate({"ALPS", "9.0", {"2.0"}})), HasSubstr("offers no BASIL version"));
}

TEST(Client, SendsEachRequestAtAVersionThatOtherClientsUseForIt) {
  struct Recorder final : Transport {
    explicit Recorder(Transport& given) : alps{given} {}
    void start(Exchange exchange) override {
      const auto after = [&](const std::string& key, std::size_t size) {
        return exchange.request.substr(exchange.request.find(key) + key.size() + 1, size);
      };
      sent.insert(after("method=", 5) + " " + after("protocol=", 3));
      alps.start(std::move(exchange));
    }
    Transport& alps;
    std::set<std::string> sent;
  };
  Site site;
  Recorder recorder{site.process};
  Client client{site.process, recorder};
  const auto id =
      site.wait<Reserved>([&](const auto& done) { client.reserve(one_node(), done); }).value().id;
  ASSERT_TRUE(site.confirm(id));
  ASSERT_TRUE(site.wait<void>(
      [&](const auto& done) { switch_and_wait(client, id, SwitchAction::Out, done); }));
  EXPECT_THAT(recorder.sent, ElementsAre("QUERY 1.0", "QUERY 1.4", "RESER 1.4", "SWITC 1.4"));
  EXPECT_EQ(client.dialect(), Dialect::V1_7);
}

TEST(Client, SeesTheSameMachineAndLifeCycleAtEveryVersion) {
  for (const auto& [engine, name] :
       std::vector<std::pair<std::string, std::string>>{{"5.2.4", "1.0"},
                                                        {"1.2.0", "1.1-early"},
                                                        {"5.2.4", "1.1"},
                                                        {"5.2.4", "1.2"},
                                                        {"5.2.1", "1.3"},
                                                        {"5.2.4", "1.3"},
                                                        {"5.2.4", "1.4"},
                                                        {"5.2.4", "1.5"},
                                                        {"5.2.4", "1.6"},
                                                        {"5.2.4", "1.7"}}) {
    SCOPED_TRACE(name);
    const auto dialect = dialect_named(name).value();
    Site site{mock_alps::build_nodes("xk7,knl", 2), engine, dialect};
    const auto reserved =
        site.reserve({"ines", "7", {{.width = 4, .nodes = node_ids({1})}}}).value();
    EXPECT_EQ(reserved.nodes, dialect >= Dialect::V1_1 ? node_ids({1}) : node_ids({}));
    ASSERT_TRUE(site.confirm(reserved.id));

    const auto nodes = site.inventory().value().nodes;
    EXPECT_EQ(std::pair(nodes.at(0).cpus, nodes.at(0).memory_mb()), std::pair(16U, 32768UL));
    EXPECT_EQ(std::pair(nodes.at(1).cpus, nodes.at(1).memory_mb()), std::pair(272U, 98304UL));
    EXPECT_EQ(nodes[0].accelerators.size(), dialect >= Dialect::V1_2 ? 1U : 0U);
    EXPECT_THAT(nodes[1].reservations, ElementsAre(reserved.id));
    const auto released =
        site.wait<Released>([&](const auto& done) { site.client.release(reserved.id, {}, done); });
    EXPECT_EQ(released.value().claims.has_value(), dialect >= Dialect::V1_2);
  }
}

TEST(Client, ReadsSystemGroups) {
  Site site{mock_alps::build_nodes("xk7:2,knl:3", 0)};
  const auto groups =
      site.wait<std::vector<NodeGroup>>([&](const auto& done) { site.client.system(done); })
          .value();
  EXPECT_EQ(groups.at(0).shape.accelerators.at(0).family, "Tesla_K20X");
  EXPECT_EQ(groups.at(1).nodes, node_ids({2, 3, 4}));
  EXPECT_EQ(groups.at(1).hbm_mb, 16384U);
  EXPECT_TRUE(groups.at(1).shape.up_for_batch());
}

TEST(Client, ReservesTwentyThousandScatteredNodes) {
  auto nodes = tiny_nodes(20'000);
  ReserveParam param{.width = 20'000, .per_node = 1};
  for (auto& node : nodes) param.nodes.emplace_back(node.nid = node.nid * 7919 % 20'011 * 3);
  Site site{std::move(nodes)};
  EXPECT_EQ(site.reserve({"ines", "7", {param}}).value().nodes, param.nodes);
}

TEST(Client, SendsNothingThatAlpsWouldCutOrMisread) {
  Site site;
  EXPECT_THAT(error_of(site.reserve({std::string(32, 'u'), "7", {{}}})),
              HasSubstr("longer than ALPS's 31 bytes"));
  EXPECT_THAT(error_of(site.reserve({"ines", "a\nb", {{}}})), HasSubstr("control character"));
  EXPECT_EQ(site.calls("RESERVE"), 0U);
  Site old{tiny_nodes(1), "3.1.0"};
  EXPECT_THAT(error_of(old.reserve({"ines", "7", {{.gpu = AcceleratorParam{}}}})),
              HasSubstr("needs BASIL 1.2"));
}

TEST(Client, LooksUpAReserveWhoseReplyWasLostAndNeverRepeatsIt) {
  for (const std::string fault : {"lose-reply", "cut-off", "late-reply:seconds=9"}) {
    Site site;
    site.fault(fault + ":method=RESERVE");
    site.fault("refuse-partial");
    EXPECT_EQ(site.reserve(one_node()).value().id, ReservationId{1}) << fault;
    EXPECT_EQ(site.calls("RESERVE"), 1U);
  }
}

TEST(Client, DoesNotTakeAnOlderReservationForTheLostOne) {
  Site site;
  site.occupy(0);
  site.run_for(60s);
  site.fault("junk:method=RESERVE");
  EXPECT_THAT(error_of(site.reserve(one_node())), HasSubstr("lists no new reservation"));
}

TEST(Client, GivesEachOverlappingCallItsOwnDeadline) {
  Site site{tiny_nodes(1), "5.2.4", Dialect::V1_2};
  site.fault("hang:count=1");
  Result<Engine> hung;
  site.client.engine([&](Result<Engine> result) { hung = std::move(result); });
  EXPECT_TRUE(site.inventory());
  site.run_for(6s);
  EXPECT_EQ(hung.error().kind, Error::Kind::TimedOut);
}

TEST(Confirming, DoesNotRetryOntoAnIdThatHasPassedToAnotherJob) {
  Site site;
  site.fault("transient:method=CONFIRM:count=1");
  const auto id = site.machine.reserve({"olga", "8", {{}}}, {}).id;
  EXPECT_THAT(error_of(site.confirm(ReservationId{id})), HasSubstr("another job's now"));
  EXPECT_FALSE(site.machine.reservations().at(id).pagg);
}

TEST(Confirming, TakesARefusalForARepeatOnlyAfterALostReply) {
  Site site;
  EXPECT_THAT(error_of(site.confirm(site.occupy(0))), HasSubstr("already confirmed"));
  site.fault("lose-reply:method=CONFIRM:count=1");
  EXPECT_TRUE(site.confirm(site.reserve(one_node()).value().id));
}

TEST(Confirming, DoesNotTakeAPaggCollisionAfterALostReplyForSuccess) {
  Site site;
  site.machine.confirm(site.machine.reserve({"olga", "8", {{}}}, {}).id, 5);
  site.fault("cut-off:method=CONFIRM:count=1");
  EXPECT_THAT(error_of(site.confirm(site.reserve(one_node()).value().id)),
              HasSubstr("already has a reservation"));
}

TEST(Client, MayBeDestroyedByItsOwnHandlerOrObserver) {
  for (const bool by_observer : {false, true}) {
    Site site;
    std::unique_ptr<Client> client;
    ClientOptions options{.max_concurrent_calls = 2};
    if (by_observer) options.on_call = [&](const CallRecord&) { client.reset(); };
    client = std::make_unique<Client>(site.process, site.process, options);
    int handled = 0;
    for (int call = 0; call < 5; ++call) {
      client->reserve({}, [&](const auto&) {
        ++handled;
        client.reset();
      });
    }
    switch_and_wait(*client, site.occupy(0), SwitchAction::Out, [&](const auto&) { ++handled; });
    site.run_for(1min);
    EXPECT_EQ(handled, by_observer ? 0 : 1);
  }
}

TEST(Switching, EndsOnlyOnceAnEmptyReservationIsBackIn) {
  Site site;
  const auto id = site.occupy(0);
  ASSERT_TRUE(site.change(id, SwitchAction::Out));
  EXPECT_TRUE(site.change(id, SwitchAction::In));
  EXPECT_NO_THROW(site.run_application(0));
}

TEST(Switching, DoesNotTakeARefusalOfItsSecondSwitchInForTheEndOfTheFirst) {
  Site site;
  const auto id = site.occupy(0);
  ASSERT_TRUE(site.change(id, SwitchAction::Out));
  site.machine.on_event = [&](const mock_alps::Event& event) {
    if (event.kind == "switching") site.fault("permanent:method=SWITCH");
  };
  EXPECT_TRUE(site.change(id, SwitchAction::In));
  EXPECT_NO_THROW(site.run_application(0));
}

TEST(Switching, DistrustsEmptyForTenSeconds) {
  Site site;
  const auto id = site.occupy(0);
  const auto began = site.clock.now();
  EXPECT_TRUE(site.change(id, SwitchAction::Out));
  EXPECT_GE(site.clock.now() - began, 10s);
}

TEST(Switching, WaitsOutASwitchThatIsUnderWayAndReportsOneThatNeverEnds) {
  Site site;
  const auto id = site.occupy(0);
  site.run_application(0);
  site.machine.start_switch(id.value(), true, {});
  EXPECT_TRUE(site.change(id, SwitchAction::In));
  EXPECT_EQ(site.machine.status(id.value()), "RUN");
  site.fault("transient:method=SWITCH");
  EXPECT_THAT(error_of(site.change(id, SwitchAction::Out)), HasSubstr("TRANSIENT"));
}

}  // namespace
}  // namespace basil
