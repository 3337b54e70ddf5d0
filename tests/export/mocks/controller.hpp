// MOCK of controller_interface and pluginlib, for tests. See README.md.
#pragma once

#include "distribution.hpp"
#include "node.hpp"

namespace controller_interface {

enum class CallbackReturn { SUCCESS, FAILURE, ERROR };
enum class return_type { OK, ERROR };
enum class interface_configuration_type { ALL, INDIVIDUAL, NONE };

struct InterfaceConfiguration {
  interface_configuration_type type;
  std::vector<std::string> names = {};
};

class ControllerInterface {
  using State = rclcpp_lifecycle::State;
  using Node = rclcpp_lifecycle::LifecycleNode;

public:
  virtual ~ControllerInterface() = default;
  virtual CallbackReturn on_init() = 0;
  virtual InterfaceConfiguration command_interface_configuration() const = 0;
  virtual InterfaceConfiguration state_interface_configuration() const = 0;
  virtual return_type update(const rclcpp::Time &, const rclcpp::Duration &) = 0;
  virtual CallbackReturn on_configure(const State &) { return CallbackReturn::SUCCESS; }
  virtual CallbackReturn on_activate(const State &) { return CallbackReturn::SUCCESS; }
  virtual CallbackReturn on_deactivate(const State &) { return CallbackReturn::SUCCESS; }
  virtual CallbackReturn on_cleanup(const State &) { return CallbackReturn::SUCCESS; }
  virtual CallbackReturn on_error(const State &) { return CallbackReturn::SUCCESS; }
  virtual CallbackReturn on_shutdown(const State &) { return CallbackReturn::SUCCESS; }

  std::shared_ptr<Node> get_node() { return node_; }
  std::shared_ptr<mock::NodeOfConstController<Node>> get_node() const { return node_; }

  unsigned get_update_rate() const { return mock::kJazzy ? manager_rate : 0; }
  unsigned manager_rate = 0;  // the mock's own

  void assign_interfaces(
    std::vector<hardware_interface::LoanedCommandInterface> && commands,
    std::vector<hardware_interface::LoanedStateInterface> && states)
  {
    command_interfaces_ = std::move(commands);
    state_interfaces_ = std::move(states);
  }
  void release_interfaces() { assign_interfaces({}, {}); }

protected:
  std::vector<hardware_interface::LoanedCommandInterface> command_interfaces_;
  std::vector<hardware_interface::LoanedStateInterface> state_interfaces_;

private:
  std::shared_ptr<Node> node_ = std::make_shared<Node>();
};

}  // namespace controller_interface

controller_interface::ControllerInterface * mock_load_plugin();
const char * mock_plugin_type();
#define PLUGINLIB_EXPORT_CLASS(Derived, Base)        \
  Base * mock_load_plugin() { return new Derived; } \
  const char * mock_plugin_type() { return #Derived; }
