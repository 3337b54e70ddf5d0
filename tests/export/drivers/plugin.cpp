// The wrapper's own behaviour, on the mock of each distribution.
#include "manager.hpp"

SCENARIO(a_goal_succeeds_with_feedback)
{
  Manager m;
  m.configure();
  CHECK(!m.send(m.to(kAway)));
  CHECK(m.activate() && gap(m.effort, m.arm.weight()) < 1e-9);
  m.update();
  const auto goal = m.send(m.to(kAway));
  m.run(0.5);
  CHECK(goal->phase == Goal::EXECUTING && goal->feedback.joint_names == m.joints);
  CHECK(std::abs(goal->feedback.desired.positions[0] - 0.6) < 2e-3);
  m.run(0.6);
  CHECK(goal->phase == Goal::SUCCEEDED && goal->result.error_code == 0 && gap(m.q, kAway) < 1e-3);
  const auto state = m.node.find<rclcpp::Publisher<control_msgs::msg::JointTrajectoryControllerState>>("~/controller_state");
  CHECK(state->last.reference.positions[0] == kAway[0] && state->last.output.effort[1] == m.effort[1]);
}

SCENARIO(goals_are_replaced_cancelled_and_rejected)
{
  Manager m;
  m.start();
  const auto first = m.send(m.to(kAway));
  m.run(0.3);
  Trajectory stale = m.to(kHome);
  stale.header.stamp.sec = 990;
  CHECK(!m.send(stale) && !m.send({}) && first->phase == Goal::EXECUTING);
  const auto second = m.send(m.to(kHome, 2));
  CHECK(first->phase == Goal::ABORTED && first->result.error_code == -1);
  m.run(0.3);
  m.cancel(second);
  m.run(1.0);
  CHECK(second->phase == Goal::CANCELED && gap(m.qd, {}) < 1e-4 && gap(m.q, kHome) > 0.1);

  const auto third = m.send(m.to(kAway));
  m.publish({});
  CHECK(third->phase == Goal::EXECUTING);
  m.publish(m.to(kHome));
  m.run(1.5);
  CHECK(third->phase == Goal::ABORTED && gap(m.q, kHome) < 1e-4);
}

SCENARIO(a_goals_tolerance_aborts_it)
{
  Manager m;
  m.start();
  m.arm.blocked = true;
  const auto goal = m.send(m.to(kAway), 0.001);
  m.run(0.1);
  CHECK(goal->phase == Goal::ABORTED && goal->result.error_code == -4);
}

SCENARIO(an_error_leaves_no_stale_command)
{
  Manager m;
  m.start();
  CHECK(m.set({"error_on_fault", true}));
  m.sensors = [&] { m.q[0] = NAN; };
  m.run(4 * kDt);
  m.effort = {};
  CHECK(m.update() == return_type::ERROR && gap(m.effort, m.arm.weight()) < 1e-3);
  m.effort = {};
  CHECK(m.update() == return_type::ERROR && gap(m.effort, m.arm.weight()) < 1e-3);  // Humble goes on calling it
  m.deactivate();                                                                   // and Jazzy does not
  CHECK(m.status().level == Diagnostic::ERROR);
}

SCENARIO(a_handle_that_stays_busy_is_a_fault_on_jazzy)
{
  for (bool Manager::*failing : {&Manager::reading_fails, &Manager::writing_fails}) {
    for (int cycles : {3, 4}) {
      Manager m;
      m.start();
      for (int repeat = 0; repeat < 2; ++repeat) {
        m.run(0.01);
        m.*failing = true;
        m.run(cycles * kDt);
        m.*failing = false;
      }
      m.run(1.0);
      CHECK(m.reset_fault() == (mock::kJazzy && cycles > 3) && gap(m.q, kHome) < 1e-3);
    }
  }
}

SCENARIO(deactivation_commands_zero_and_aborts_the_goal)
{
  Manager m;
  m.start();
  const auto goal = m.send(m.to(kAway));
  m.run(0.1);
  m.deactivate();
  CHECK(gap(m.effort, {}) == 0 && m.status().level == Diagnostic::STALE);
  CHECK(goal->phase == Goal::ABORTED && !m.send(m.to(kAway)));

  m.q[0] = NAN;
  CHECK(!m.activate() && gap(m.effort, {}) == 0);
  m.q = m.arm.q;
  const Vector held = m.q;
  CHECK(m.activate());
  m.run(1.0);
  CHECK(gap(m.q, held) < 0.02 && gap(m.qd, {}) < 1e-4);
  CHECK(m.plugin->on_shutdown({}) == kSuccess && gap(m.effort, {}) == 0 && !m.server());
}

SCENARIO(a_deactivation_that_leaves_a_torque_is_an_error)
{
  Manager m;
  m.start();
  m.writing_fails = true;
  CHECK(m.plugin->on_deactivate({}) == (mock::kJazzy ? CallbackReturn::ERROR : kSuccess));
  m.writing_fails = false;
  CHECK(m.plugin->on_error({}) == kSuccess && gap(m.effort, {}) == 0);
}

SCENARIO(a_controller_takes_only_the_parameters_that_it_applies)
{
  Manager m;
  m.start();
  for (const auto & [name, value] : m.node.declared) CHECK(m.set({name, *value}));  // as `ros2 param load` does
  CHECK(!m.set({"joints", std::vector<std::string>{"a", "b", "c"}}) && !m.set({"holds_gravity", true}));
  m.node.declare_parameter("use_sim_time", false);
  CHECK(m.set({"use_sim_time", true}) && !m.set({"gains.kq", Values{1, 1, 1}}));
}

SCENARIO(gains_change_at_run_time)
{
  Manager m;
  m.node.overrides["gains.kp"] = Values{100, 100, 100};
  m.start();
  m.update();
  m.arm.blocked = true;
  const auto push = [&] {
    m.q = m.arm.q = {kHome[0] + 0.001, kHome[1], kHome[2]};
    m.update();
    return m.effort[0] - m.arm.weight()[0];
  };
  const double before = push();
  CHECK(!m.set({"gains.kp", Values{400, -1, 400}}) && !m.set({"gains.kp", Values{400, NAN, 400}}));
  CHECK(!m.set({"gains.kp", Values{400}}) && !m.set({"gains.kp", 400.0}) && push() == before);
  CHECK(m.set({"gains.kp", Values{400, 400, 400}}) && std::abs(push() / before - 4.0) < 1e-6);
}

SCENARIO(bad_parameters_are_refused)
{
  const Manager like;
  const std::map<std::string, rclcpp::ParameterValue> bad = {
    {"joints", std::vector<std::string>(like.joints.rbegin(), like.joints.rend())},
    {"gains.kd", std::vector<double>{1, -1, 1}},
    {"constraints." + like.joints[0] + ".goal", -1.0},
    {"stream_timeout", true},
    {"holds_gravity", 1.0},
    {"payload", Values{1, 0, 0, 0, 1, 0, 0, 1, 0, 5}},
    {"action_monitor_rate", 0.0}};
  for (const auto & parameter : bad) {
    Manager m;
    m.node.overrides[parameter.first] = parameter.second;
    CHECK(m.plugin->on_init() == CallbackReturn::ERROR);
  }
  Manager renamed;
  renamed.node.overrides["joints"] = renamed.joints = {"a", "b", "c"};
  renamed.start();
  CHECK(renamed.send(renamed.to(kAway)));
}

// Prints the plugin's class, and each parameter that it declares, with its default, as lines of hex and values.
SCENARIO(describe)
{
  Manager m(Parameters{});
  CHECK(m.plugin->on_init() == kSuccess);
  std::puts(mock_plugin_type());
  for (const auto & [name, declared] : m.node.declared) {
    const auto value = declared.value_or(std::string());
    for (unsigned char byte : name) std::printf("%02x", byte);
    if (auto flag = std::get_if<bool>(&value)) std::printf(" %d", *flag);
    if (auto number = std::get_if<double>(&value)) std::printf(" %.17g", *number);
    if (auto numbers = std::get_if<std::vector<double>>(&value)) {
      for (double x : *numbers) std::printf(" %.17g", x);
    }
    std::puts("");
  }
}
