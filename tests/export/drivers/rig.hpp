// What a test's controller manager has besides ROS: the hardware, and the client's messages.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "arm.hpp"
#include "control_msgs/action/follow_joint_trajectory.hpp"
#include "diagnostic_msgs/msg/diagnostic_status.hpp"
#include "fixture.hpp"
#include "rclcpp/rclcpp.hpp"

using Action = control_msgs::action::FollowJointTrajectory;
using Diagnostic = diagnostic_msgs::msg::DiagnosticStatus;
using Parameters = std::vector<rclcpp::Parameter>;
using Trajectory = trajectory_msgs::msg::JointTrajectory;
using Values = std::vector<double>;

enum class Phase { executing, succeeded, aborted, cancelled };

struct Ending {
  Phase phase = Phase::executing;
  int code = 0;
  std::string reason;
};

struct Rig {
  std::vector<std::string> joints;
  Arm arm;
  Vector q = arm.q, qd{}, effort{};  // the interfaces
  std::array<double, 6> wrench{};
  std::function<void()> sensors;  // runs after each reading, which it may change
  Vector peak_speed{};

  Rig()
  {
    for (int j = 0; j < PLANT_DOF; ++j) joints.push_back(plant_joint_name(j));
  }

  void place(const Vector & position) { q = arm.q = position; }

  // The hardware goes on with the last effort.
  void elapse(double seconds)
  {
    for (long i = 0; i < std::lround(seconds / kDt); ++i) {
      arm.move(effort);
      for (std::size_t j = 0; j < q.size(); ++j) peak_speed[j] = std::max(peak_speed[j], std::abs(arm.qd[j]));
    }
    q = arm.q;
    qd = arm.qd;
    if (sensors) sensors();
  }

  static void add_point(Trajectory & trajectory, double seconds, const Vector & position, const Vector & velocity = {})
  {
    auto & point = trajectory.points.emplace_back();
    point.positions.assign(position.begin(), position.end());
    point.velocities.assign(velocity.begin(), velocity.end());
    point.accelerations.resize(position.size());
    point.time_from_start = rclcpp::Duration::from_seconds(seconds);
  }

  Trajectory to(const Vector & target, double seconds = 1.0, const Vector & velocity = {}) const
  {
    Trajectory trajectory;
    trajectory.joint_names = joints;
    add_point(trajectory, seconds, target, velocity);
    return trajectory;
  }

  // With a path tolerance on the first joint, unless it is 0.
  Action::Goal goal_of(const Trajectory & trajectory, double position, double velocity) const
  {
    Action::Goal goal;
    goal.trajectory = trajectory;
    auto & tolerance = goal.path_tolerance.emplace_back();
    tolerance.name = joints[0];
    tolerance.position = position;
    tolerance.velocity = velocity;
    return goal;
  }
};
