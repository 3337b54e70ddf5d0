// Plays the controller manager and a client to the exported plugin, through the mocks.
#include <algorithm>

#include "controller.hpp"
#include "fixture.hpp"

using controller_interface::CallbackReturn;
using controller_interface::return_type;
using Action = control_msgs::action::FollowJointTrajectory;
using Goal = rclcpp_action::ServerGoalHandle<Action>;
using Trajectory = trajectory_msgs::msg::JointTrajectory;
using Trigger = std_srvs::srv::Trigger;

constexpr auto kSuccess = CallbackReturn::SUCCESS;

struct Manager {
  std::unique_ptr<controller_interface::ControllerInterface> plugin{mock_load_plugin()};
  rclcpp_lifecycle::LifecycleNode & node = *plugin->get_node();
  std::vector<std::string> joints = {plant_joint_name(0), plant_joint_name(1), plant_joint_name(2)};
  Arm arm;
  Vector q = arm.q, qd{}, effort{};
  bool reading_fails = false, writing_fails = false;

  void configure() { CHECK(plugin->on_init() == kSuccess && plugin->on_configure({}) == kSuccess); }

  // Lends the interfaces that the plugin names, in its order.
  CallbackReturn activate()
  {
    std::map<std::string, double *> values;
    for (std::size_t j = 0; j < joints.size(); ++j) {
      values[joints[j] + "/position"] = &q[j];
      values[joints[j] + "/velocity"] = &qd[j];
      values[joints[j] + "/effort"] = &effort[j];
    }
    std::vector<hardware_interface::LoanedCommandInterface> commands;
    std::vector<hardware_interface::LoanedStateInterface> states;
    const auto wanted = plugin->state_interface_configuration();
    CHECK(wanted.type == controller_interface::interface_configuration_type::INDIVIDUAL);
    for (const auto & name : wanted.names) states.push_back({values.at(name), &reading_fails});
    for (const auto & name : plugin->command_interface_configuration().names) {
      commands.push_back({{values.at(name), &writing_fails}});
    }
    plugin->assign_interfaces(std::move(commands), std::move(states));
    return plugin->on_activate({});
  }

  void start() { configure(), CHECK(activate() == kSuccess); }

  return_type update()
  {
    return_type result{};
    CHECK(forbidden_calls([&] { result = plugin->update(node.now(), {kDt}); }) == 0);
    arm.move(effort);
    q = arm.q;
    qd = arm.qd;
    node.clock += kDt;
    return result;
  }

  void monitor() { node.find<rclcpp::TimerBase>("timer")->call(); }

  void run(double seconds)
  {
    for (int i = 1; i <= std::lround(seconds / kDt); ++i) {
      CHECK(update() == return_type::OK);
      if (i % 20 == 0) monitor();
    }
  }

  Trajectory to(const Vector & target, int seconds = 1)
  {
    return {{}, joints, {{{target.begin(), target.end()}, {0, 0, 0}, {0, 0, 0}, {}, {seconds, 0}}}};
  }

  auto server() { return node.find<rclcpp_action::Server<Action>>("arm/follow_joint_trajectory"); }

  // Null if it is rejected.
  std::shared_ptr<Goal> send(const Trajectory & trajectory, std::vector<control_msgs::msg::JointTolerance> path = {})
  {
    auto handle = std::make_shared<Goal>();
    handle->goal = std::make_shared<Action::Goal>(Action::Goal{trajectory, path, {}, {}});
    if (server()->on_goal({}, handle->goal) == rclcpp_action::GoalResponse::REJECT) return nullptr;
    server()->on_accepted(handle);
    return handle;
  }

  void publish(const Trajectory & trajectory)
  {
    node.find<rclcpp::Subscription<Trajectory>>("~/joint_trajectory")->call(std::make_shared<Trajectory>(trajectory));
  }

  bool set(const std::string & name, rclcpp::Value value)
  {
    return node.find<rclcpp::node_interfaces::OnSetParametersCallbackHandle>("parameters")->call({{name, value}}).successful;
  }

  bool reset_fault()
  {
    auto response = std::make_shared<Trigger::Response>();
    node.find<rclcpp::Service<Trigger>>("~/reset_fault")->call(std::make_shared<Trigger::Request>(), response);
    return response->success;
  }
};

SCENARIO(a_goal_succeeds_with_feedback)
{
  Manager m;
  m.configure();
  CHECK(!m.send(m.to(kAway)));
  CHECK(m.activate() == kSuccess && gap(m.effort, m.arm.weight()) < 1e-9);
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
  CHECK(m.server()->on_cancel(second) == rclcpp_action::CancelResponse::ACCEPT);
  second->phase = Goal::CANCELING;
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
  const auto goal = m.send(m.to(kAway), {{m.joints[0], 0.001, 0.0, 0.0}});
  m.run(0.1);
  CHECK(goal->phase == Goal::ABORTED && goal->result.error_code == -4);
}

SCENARIO(a_fault_writes_the_safe_torque_and_can_be_reset)
{
  Manager m;
  m.start();
  const auto goal = m.send(m.to(kAway));
  m.run(0.02);
  m.qd = {NAN, NAN, NAN};
  const Vector weight = m.arm.weight();
  CHECK(m.update() == return_type::OK && gap(m.effort, weight) < 1e-9);
  m.run(0.1);
  CHECK(goal->phase == Goal::ABORTED && !m.send(m.to(kAway)) && m.reset_fault());
  m.run(0.02);
  CHECK(!m.reset_fault() && m.send(m.to(kAway)));
}

SCENARIO(an_error_leaves_no_stale_command)
{
  Manager m;
  m.node.overrides["error_on_fault"] = true;
  m.start();
  m.q[0] = NAN;
  CHECK(m.update() == return_type::ERROR && gap(m.effort, {}) == 0);
  CHECK(m.update() == return_type::ERROR && m.effort[1] != 0);  // Humble goes on calling it
}

SCENARIO(a_busy_handle_is_a_fault_on_jazzy)
{
  for (bool Manager::*failing : {&Manager::reading_fails, &Manager::writing_fails}) {
    Manager m;
    m.start();
    m.*failing = true;
    m.update();
    m.*failing = false;
    m.update();
    CHECK(m.reset_fault() == mock::kJazzy);
  }
}

SCENARIO(deactivation_commands_zero_and_aborts_the_goal)
{
  Manager m;
  m.start();
  const auto goal = m.send(m.to(kAway));
  m.run(0.1);
  CHECK(forbidden_calls([&] { m.plugin->on_deactivate({}); }) == 0 && gap(m.effort, {}) == 0);
  m.plugin->release_interfaces();
  m.monitor();
  CHECK(goal->phase == Goal::ABORTED && !m.send(m.to(kAway)));

  m.q[0] = NAN;
  CHECK(m.activate() == CallbackReturn::FAILURE && gap(m.effort, {}) == 0);
  m.q = m.arm.q;
  const Vector held = m.q;
  CHECK(m.activate() == kSuccess);
  m.run(1.0);
  CHECK(gap(m.q, held) < 1e-5);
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

SCENARIO(a_running_controller_takes_only_the_parameters_that_it_applies)
{
  Manager m;
  m.start();
  for (const auto & [name, value] : m.node.declared) CHECK(m.set(name, value) == (name.rfind("gains.", 0) == 0));
  CHECK(m.set("use_sim_time", true));
  m.plugin->on_deactivate({});
  CHECK(m.set("stop_time", 0.2));
}

SCENARIO(gains_change_at_run_time)
{
  using Values = std::vector<double>;
  Manager m;
  m.node.overrides["gains.kp"] = Values{100, 100, 100};
  m.start();
  m.arm.blocked = true;
  const auto push = [&] {
    m.q = m.arm.q = {kHome[0] + 0.001, kHome[1], kHome[2]};
    m.update();
    return m.effort[0] - m.arm.weight()[0];
  };
  const double before = push();
  CHECK(!m.set("gains.kp", Values{400, -1, 400}) && !m.set("gains.kp", Values{400, NAN, 400}));
  CHECK(!m.set("gains.kp", Values{400}) && !m.set("gains.kp", 400.0) && push() == before);
  CHECK(m.set("gains.kp", Values{400, 400, 400}) && std::abs(push() / before - 4.0) < 1e-6);
}

SCENARIO(bad_parameters_are_refused)
{
  const Manager like;
  const std::map<std::string, rclcpp::Value> bad = {
    {"joints", std::vector<std::string>(like.joints.rbegin(), like.joints.rend())},
    {"gains.kd", std::vector<double>{1, -1, 1}},
    {"constraints." + like.joints[0] + ".goal", -1.0},
    {"stop_time", true},
    {"action_monitor_rate", 0.0}};
  for (const auto & parameter : bad) {
    Manager m;
    m.node.overrides.insert(parameter);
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
  Manager m;
  m.configure();
  std::puts(mock_plugin_type());
  for (const auto & [name, value] : m.node.declared) {
    for (unsigned char byte : name) std::printf("%02x", byte);
    if (auto flag = std::get_if<bool>(&value)) std::printf(" %d", *flag);
    if (auto number = std::get_if<double>(&value)) std::printf(" %.17g", *number);
    if (auto numbers = std::get_if<std::vector<double>>(&value)) {
      for (double x : *numbers) std::printf(" %.17g", x);
    }
    std::puts("");
  }
}
