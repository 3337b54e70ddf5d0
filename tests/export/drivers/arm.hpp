// A simulated arm, with the habits of real drivers.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "laden.h"  // the plant, with kPayload on its tip
#include "plant.h"

using Vector = std::array<double, PLANT_DOF>;

#include "facts.hpp"  // kDt, kHome, kAway, kMost, kTopSpeed, kEffortRate, kPayload

inline double gap(const Vector & a, const Vector & b)
{
  double largest = 0.0;
  for (std::size_t j = 0; j < a.size(); ++j) {
    if (!(std::abs(a[j] - b[j]) <= largest)) largest = std::isnan(a[j] - b[j]) ? INFINITY : std::abs(a[j] - b[j]);
  }
  return largest;
}

struct Arm {
  Vector q = kHome, qd{};
  bool blocked = false, laden = false;
  bool holds_gravity = false;     // the driver adds g(q)
  double effort_rate = INFINITY;  // N m/s; the driver limits each joint's command by itself, as Franka's does
  double overweight = 0.0;        // as a share of g(q)
  std::array<double, 3> push{};   // N on the tip, in world axes
  Vector command{};

  void move(const Vector & effort)
  {
    const Vector g = weight();
    double jacobian[6][PLANT_DOF];
    plant_jacobian(q.data(), jacobian[0]);
    Vector tau, qdd;
    for (std::size_t j = 0; j < q.size(); ++j) {
      command[j] = std::clamp(effort[j], command[j] - effort_rate * kDt, command[j] + effort_rate * kDt);
      tau[j] = command[j] + (holds_gravity - overweight) * g[j];
      for (std::size_t i = 0; i < 3; ++i) tau[j] += jacobian[i][j] * push[i];
    }
    if ((laden ? laden_forward_dynamics : plant_forward_dynamics)(q.data(), qd.data(), tau.data(), qdd.data())) std::abort();
    for (std::size_t j = 0; j < q.size(); ++j) {
      const double before = blocked ? 0.0 : qd[j];
      qd[j] = blocked ? 0.0 : before + kDt * qdd[j];
      q[j] += 0.5 * kDt * (before + qd[j]);
    }
  }

  Vector weight() const
  {
    Vector tau;
    (laden ? laden_gravity_torque : plant_gravity_torque)(q.data(), tau.data());
    return tau;
  }
};
