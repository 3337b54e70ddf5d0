// MOCK of the controller manager and of a client, for tests. See README.md.
#pragma once

#include "controller.hpp"
#include "real_time.hpp"
#include "rig.hpp"

using controller_interface::CallbackReturn;
using controller_interface::return_type;
using Goal = rclcpp_action::ServerGoalHandle<Action>;

constexpr auto kSuccess = CallbackReturn::SUCCESS;
constexpr bool kKnowsRate = mock::kJazzy;

struct Manager : Rig {
  std::unique_ptr<controller_interface::ControllerInterface> plugin{mock_load_plugin()};
  rclcpp_lifecycle::LifecycleNode & node = *plugin->get_node();
  bool loaded = false, active = false, reading_fails = false, writing_fails = false;

  explicit Manager(const Parameters & overrides = {{"holds_gravity", false}}, unsigned rate = std::lround(1 / kDt))
  {
    for (const auto & parameter : overrides) node.overrides[parameter.name] = parameter.value;
    plugin->manager_rate = rate;
  }

  bool configure()
  {
    loaded = loaded || plugin->on_init() == kSuccess;
    return loaded && plugin->on_configure({}) == kSuccess;
  }

  // Lends the interfaces that the plugin names, in its order.
  bool activate()
  {
    std::map<std::string, double *> values;
    for (std::size_t j = 0; j < joints.size(); ++j) {
      values[joints[j] + "/position"] = &q[j];
      values[joints[j] + "/velocity"] = &qd[j];
      values[joints[j] + "/effort"] = &effort[j];
    }
    for (std::size_t i = 0; i < 6; ++i) values[std::string(i < 3 ? "wrist/force." : "wrist/torque.") + "xyz"[i % 3]] = &wrench[i];
    std::vector<hardware_interface::LoanedCommandInterface> commands;
    std::vector<hardware_interface::LoanedStateInterface> states;
    const auto wanted = plugin->state_interface_configuration();
    CHECK(wanted.type == controller_interface::interface_configuration_type::INDIVIDUAL);
    for (const auto & name : wanted.names) states.push_back({values.at(name), &reading_fails});
    for (const auto & name : plugin->command_interface_configuration().names) {
      commands.push_back({{values.at(name), &writing_fails}});
    }
    plugin->assign_interfaces(std::move(commands), std::move(states));
    return active = plugin->on_activate({}) == kSuccess;
  }

  void deactivate()
  {
    CHECK(forbidden_calls([&] { CHECK(plugin->on_deactivate({}) == kSuccess); }) == 0);
    plugin->release_interfaces();
    active = false;
  }

  void start() { CHECK(configure() && activate()); }

  // One cycle, with the period that the manager has measured.
  return_type update(double period = kDt)
  {
    return_type result = return_type::OK;
    if (active) CHECK(forbidden_calls([&] { result = plugin->update(node.now(), {period}); }) == 0);
    elapse(kDt);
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

  auto server() { return node.find<rclcpp_action::Server<Action>>("arm/follow_joint_trajectory"); }

  // Null if it is rejected.
  std::shared_ptr<Goal> send(const Trajectory & trajectory, double position = 0.0, double velocity = 0.0)
  {
    auto handle = std::make_shared<Goal>();
    handle->goal = std::make_shared<Action::Goal>(goal_of(trajectory, position, velocity));
    if (server()->on_goal({}, handle->goal) == rclcpp_action::GoalResponse::REJECT) return nullptr;
    server()->on_accepted(handle);
    return handle;
  }

  void cancel(const std::shared_ptr<Goal> & goal)
  {
    CHECK(goal->is_active() && server()->on_cancel(goal) == rclcpp_action::CancelResponse::ACCEPT);
    goal->phase = Goal::CANCELING;
  }

  Ending ending(const std::shared_ptr<Goal> & goal)
  {
    monitor();
    CHECK(goal);
    const Phase phases[] = {Phase::executing, Phase::executing, Phase::succeeded, Phase::aborted, Phase::cancelled};
    return {phases[goal->phase], goal->result.error_code, goal->result.error_string};
  }

  void publish(const Trajectory & trajectory)
  {
    node.find<rclcpp::Subscription<Trajectory>>("~/joint_trajectory")->call(std::make_shared<Trajectory>(trajectory));
  }

  bool set(const rclcpp::Parameter & parameter)
  {
    const auto callback = node.find<rclcpp::node_interfaces::OnSetParametersCallbackHandle>("parameters");
    if (!node.has_parameter(parameter.name) && mock::kJazzy) return false;
    if (callback && !callback->call({parameter}).successful) return false;
    node.declared[parameter.name] = parameter.value;
    return true;
  }

  bool reset_fault()
  {
    using Trigger = std_srvs::srv::Trigger;
    auto response = std::make_shared<Trigger::Response>();
    node.find<rclcpp::Service<Trigger>>("~/reset_fault")->call(std::make_shared<Trigger::Request>(), response);
    return response->success;
  }

  Diagnostic status()
  {
    monitor();
    return node.find<rclcpp::Publisher<Diagnostic>>("~/status")->last;
  }
};
