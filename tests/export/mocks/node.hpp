// MOCK of rclcpp, rclcpp_lifecycle and rclcpp_action, for tests. See README.md.
#pragma once

#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <variant>

#include "messages.hpp"

#define RCLCPP_WARN(logger, ...) ((void)(logger), std::printf(__VA_ARGS__), std::puts(""))
#define RCLCPP_ERROR RCLCPP_WARN
#define RCLCPP_INFO RCLCPP_WARN

namespace rclcpp {

template <class Message>
struct Seconds {
  double value;
  static Seconds from_seconds(double seconds) { return {seconds}; }
  double seconds() const { return value; }
  operator Message() const
  {
    return {std::int32_t(std::floor(value)), std::uint32_t(1e9 * (value - std::floor(value)))};
  }
};
using Time = Seconds<builtin_interfaces::msg::Time>;
using Duration = Seconds<builtin_interfaces::msg::Duration>;

struct QoS {
  explicit QoS(std::size_t) {}
  QoS & transient_local() { return *this; }
};
struct SystemDefaultsQoS : QoS {
  SystemDefaultsQoS() : QoS(0) {}
};

enum ParameterType { PARAMETER_BOOL };
using ParameterValue = std::variant<bool, double, std::string, std::vector<double>, std::vector<std::string>>;

struct Parameter {
  Parameter() = default;
  template <class T>
  Parameter(const std::string & name, const T & value) : name(name), value(value) {}
  std::string name;
  ParameterValue value;
  const std::string & get_name() const { return name; }
  template <class T>
  const T & get_value() const { return std::get<T>(value); }
};

template <class Signature>
struct Endpoint {
  using SharedPtr = std::shared_ptr<Endpoint>;
  std::function<Signature> call;
};
template <class Message>
using Subscription = Endpoint<void(std::shared_ptr<Message>)>;
template <class S>
using Service = Endpoint<void(std::shared_ptr<typename S::Request>, std::shared_ptr<typename S::Response>)>;
using TimerBase = Endpoint<void()>;
namespace node_interfaces {
using OnSetParametersCallbackHandle = Endpoint<rcl_interfaces::msg::SetParametersResult(const std::vector<Parameter> &)>;
}

template <class Message>
struct Publisher {
  using SharedPtr = std::shared_ptr<Publisher>;
  void publish(const Message & message) { last = message; }
  Message last;
};

}  // namespace rclcpp

namespace rclcpp_lifecycle {

struct State {};

// As in ROS, it does not keep its endpoints alive, and refuses a parameter that was not declared.
struct LifecycleNode {
  std::map<std::string, rclcpp::ParameterValue> overrides;
  std::map<std::string, std::optional<rclcpp::ParameterValue>> declared;
  std::map<std::string, std::weak_ptr<void>> endpoints;
  double clock = 1000.0;

  template <class T>
  std::shared_ptr<T> add(const std::string & name, T endpoint)
  {
    auto made = std::make_shared<T>(std::move(endpoint));
    endpoints[name] = made;
    return made;
  }
  template <class T>
  std::shared_ptr<T> find(const std::string & name) { return std::static_pointer_cast<T>(endpoints[name].lock()); }

  const char * get_name() const { return "arm"; }
  int get_logger() const { return 0; }
  rclcpp::Time now() const { return {clock}; }
  LifecycleNode * get_node_base_interface() { return this; }
  int get_node_clock_interface() { return 0; }
  int get_node_logging_interface() { return 0; }
  int get_node_waitables_interface() { return 0; }

  bool has_parameter(const std::string & name) const { return declared.count(name); }
  bool get_parameter(const std::string & name, rclcpp::Parameter & parameter) const
  {
    if (!has_parameter(name) || !declared.at(name)) return false;
    parameter = {name, *declared.at(name)};
    return true;
  }
  void declare_parameter(const std::string & name, const rclcpp::ParameterValue & value) { declare(name, value, value.index()); }
  void declare_parameter(const std::string & name, rclcpp::ParameterType type) { declare(name, std::nullopt, type); }
  void declare(const std::string & name, std::optional<rclcpp::ParameterValue> value, std::size_t type)
  {
    if (has_parameter(name)) throw std::runtime_error(name + " is already declared");
    if (overrides.count(name)) value = overrides[name];
    if (value && value->index() != type) throw std::runtime_error(name + " has the wrong type");
    declared[name] = value;
  }

  template <class Message>
  auto create_publisher(const std::string & topic, rclcpp::QoS)
  {
    return add(topic, rclcpp::Publisher<Message>{});
  }
  template <class Message, class Callback>
  auto create_subscription(const std::string & topic, rclcpp::QoS, Callback callback)
  {
    return add(topic, rclcpp::Subscription<Message>{callback});
  }
  template <class S, class Callback>
  auto create_service(const std::string & name, Callback callback) { return add(name, rclcpp::Service<S>{callback}); }
  template <class Callback>
  auto create_wall_timer(std::chrono::nanoseconds, Callback callback) { return add("timer", rclcpp::TimerBase{callback}); }
  template <class Callback>
  auto add_on_set_parameters_callback(Callback callback)
  {
    return add("parameters", rclcpp::node_interfaces::OnSetParametersCallbackHandle{callback});
  }
};

}  // namespace rclcpp_lifecycle

namespace rclcpp_action {

using GoalUUID = std::array<std::uint8_t, 16>;
enum class GoalResponse { REJECT = 1, ACCEPT_AND_EXECUTE, ACCEPT_AND_DEFER };
enum class CancelResponse { REJECT = 1, ACCEPT };

// As in ROS, a change of state that the action's state machine lacks throws.
template <class Action>
struct ServerGoalHandle {
  enum Phase { EXECUTING, CANCELING, SUCCEEDED, ABORTED, CANCELED } phase = EXECUTING;
  std::shared_ptr<const typename Action::Goal> goal;
  typename Action::Result result;
  typename Action::Feedback feedback;

  auto get_goal() const { return goal; }
  bool is_active() const { return phase == EXECUTING || phase == CANCELING; }
  bool is_canceling() const { return phase == CANCELING; }
  void publish_feedback(std::shared_ptr<typename Action::Feedback> message) { feedback = *message; }
  void succeed(std::shared_ptr<typename Action::Result> message) { end(is_active(), SUCCEEDED, *message); }
  void abort(std::shared_ptr<typename Action::Result> message) { end(is_active(), ABORTED, *message); }
  void canceled(std::shared_ptr<typename Action::Result> message) { end(is_canceling(), CANCELED, *message); }

private:
  void end(bool allowed, Phase last, const typename Action::Result & message)
  {
    if (!allowed) throw std::runtime_error("invalid transition of a goal");
    phase = last;
    result = message;
  }
};

template <class Action>
struct Server {
  using SharedPtr = std::shared_ptr<Server>;
  std::function<GoalResponse(const GoalUUID &, std::shared_ptr<const typename Action::Goal>)> on_goal;
  std::function<CancelResponse(std::shared_ptr<ServerGoalHandle<Action>>)> on_cancel;
  std::function<void(std::shared_ptr<ServerGoalHandle<Action>>)> on_accepted;
};

template <class Action, class... Callbacks>
auto create_server(
  rclcpp_lifecycle::LifecycleNode * node, int, int, int, const std::string & name, Callbacks... callbacks)
{
  return node->add(name, Server<Action>{callbacks...});
}

}  // namespace rclcpp_action
