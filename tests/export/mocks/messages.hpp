// MOCK of ROS 2's message types, for tests. See README.md.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace builtin_interfaces::msg {
struct Time {
  std::int32_t sec = 0;
  std::uint32_t nanosec = 0;
};
struct Duration {
  std::int32_t sec = 0;
  std::uint32_t nanosec = 0;
};
}  // namespace builtin_interfaces::msg

namespace std_msgs::msg {
struct Header {
  builtin_interfaces::msg::Time stamp;
};
}  // namespace std_msgs::msg

namespace std_srvs::srv {
struct Trigger {
  struct Request {};
  struct Response {
    bool success = false;
    std::string message;
  };
};
}  // namespace std_srvs::srv

namespace rcl_interfaces::msg {
struct SetParametersResult {
  bool successful = false;
  std::string reason;
};
}  // namespace rcl_interfaces::msg

namespace diagnostic_msgs::msg {
struct KeyValue {
  std::string key, value;
  bool operator==(const KeyValue & other) const { return key == other.key && value == other.value; }
};
struct DiagnosticStatus {
  static constexpr unsigned char OK = 0, WARN = 1, ERROR = 2, STALE = 3;
  unsigned char level = OK;
  std::string name, message;
  std::vector<KeyValue> values;
  bool operator==(const DiagnosticStatus & other) const
  {
    return level == other.level && name == other.name && message == other.message && values == other.values;
  }
};
}  // namespace diagnostic_msgs::msg

namespace trajectory_msgs::msg {
struct JointTrajectoryPoint {
  std::vector<double> positions, velocities, accelerations, effort;
  builtin_interfaces::msg::Duration time_from_start;
};
struct JointTrajectory {
  std_msgs::msg::Header header;
  std::vector<std::string> joint_names;
  std::vector<JointTrajectoryPoint> points;
};
}  // namespace trajectory_msgs::msg

namespace control_msgs::msg {
struct JointTolerance {
  std::string name;
  double position = 0.0, velocity = 0.0, acceleration = 0.0;
};
struct JointTrajectoryControllerState {  // the fields that both distributions have
  std_msgs::msg::Header header;
  std::vector<std::string> joint_names;
  trajectory_msgs::msg::JointTrajectoryPoint reference, feedback, error, output;
};
}  // namespace control_msgs::msg

namespace control_msgs::action {
struct FollowJointTrajectory {
  struct Goal {
    trajectory_msgs::msg::JointTrajectory trajectory;
    std::vector<msg::JointTolerance> path_tolerance, goal_tolerance;
    builtin_interfaces::msg::Duration goal_time_tolerance;
  };
  struct Result {
    std::int32_t error_code = 0;
    std::string error_string;
  };
  struct Feedback {
    std_msgs::msg::Header header;
    std::vector<std::string> joint_names;
    trajectory_msgs::msg::JointTrajectoryPoint desired, actual, error;
  };
};
}  // namespace control_msgs::action
