// What goes wrong on real arms, through the whole plugin. These use only what a client and the hardware can see, so
// a manager.hpp over a real controller manager runs them as well as the mock's. Each prints what it measured.
#include "manager.hpp"

constexpr std::size_t kDof = PLANT_DOF;
constexpr double kStill = 0.01;  // rad/s

// The arm of a UR or a Franka, or a bare one.
struct Cell : Manager {
  explicit Cell(bool holds_gravity, Parameters others = {})
  : Manager((others.emplace_back("holds_gravity", holds_gravity), others))
  {
    arm.holds_gravity = holds_gravity;
    if (holds_gravity) arm.effort_rate = kEffortRate;
  }

  bool is(unsigned char level, const char * words = "")
  {
    const Diagnostic now = status();
    if (now.level == level && now.message.find(words) != std::string::npos) return true;
    std::printf("status %d: %s\n", now.level, now.message.c_str());
    return false;
  }

  bool reaches(const Vector & target)
  {
    const auto goal = send(to(target, 1.5));
    run(2.0);
    return ending(goal).phase == Phase::succeeded && gap(arm.q, target) < 0.02 && is(Diagnostic::OK, "holding");
  }

  // How far the arm gets from where it is now.
  double drift(double seconds)
  {
    const Vector here = arm.q;
    double furthest = 0.0;
    for (long i = 0; i < std::lround(seconds / 0.02); ++i) run(0.02), furthest = std::max(furthest, gap(arm.q, here));
    return furthest;
  }

  // At rest within 1 s, and then within 0.02 rad of there.
  bool settles()
  {
    run(1.0);
    const double speed = gap(arm.qd, {}), moved = drift(2.0);
    std::printf("after 1 s: %.4f rad/s, then %.5f rad\n", speed, moved);
    return speed < kStill && moved < 0.02;
  }

  // From the middle of each range: these joints reach 97% of their top speeds at 0.5 s, and keep them until 0.7 s.
  Trajectory dash(std::size_t first, std::size_t last)
  {
    Vector v{}, points[4];
    for (std::size_t j = first; j <= last; ++j) v[j] = 0.97 * kTopSpeed[j];
    const double shares[] = {-0.35, -0.1, 0.1, 0.35};
    for (std::size_t k = 0; k < 4; ++k) {
      for (std::size_t j = 0; j < kDof; ++j) points[k][j] = kHome[j] + shares[k] * v[j];
    }
    place(points[0]);
    Trajectory trajectory = to(points[1], 0.5, v);
    add_point(trajectory, 0.7, points[2], v);
    add_point(trajectory, 1.2, points[3]);
    return trajectory;
  }
};

SCENARIO(it_does_not_configure_until_gravity_is_stated)
{
  Manager m(Parameters{});
  CHECK(!m.configure() && m.set({"holds_gravity", false}) && m.configure() && m.activate());
  CHECK(!m.set({"holds_gravity", true}));
  m.deactivate();
  CHECK(m.set({"holds_gravity", true}));
  m.arm = Arm{};
  m.arm.holds_gravity = true;
  m.elapse(0.0);
  CHECK(m.activate());
  m.run(0.5);
  CHECK(gap(m.effort, {}) < 1e-6 && gap(m.arm.q, kHome) < 1e-6);
}

SCENARIO(one_export_serves_an_arm_that_holds_its_weight_and_one_that_does_not)
{
  for (bool holds_gravity : {true, false}) {
    Cell m(holds_gravity);
    m.start();
    CHECK(m.drift(0.5) < 1e-4 && m.reaches(kAway) && m.reaches(kHome));
    m.sensors = [&] { m.qd[0] = NAN; };
    CHECK(m.drift(3.0) < 0.02 && m.is(Diagnostic::ERROR));
  }
}

// Not for a compliant law, which cannot tell that from a contact.
SCENARIO(gravity_that_is_stated_wrongly_is_a_fault_and_the_arm_is_held)
{
  for (bool stated : {true, false}) {
    Cell m(stated);
    m.arm.holds_gravity = !stated;
    m.start();
    CHECK(m.settles() && m.is(Diagnostic::ERROR));
    std::printf("stated %d: moved %.3f rad\n", stated, gap(m.arm.q, kHome));
    CHECK(gap(m.arm.q, kHome) < 0.2);
  }
}

// One joint at a time, and then all together.
void stop_each_dash(bool by_tolerance)
{
  for (std::size_t moving = 0; moving <= kDof; ++moving) {
    if (by_tolerance && moving % kDof) continue;
    Cell m(true);
    const Trajectory dash = moving < kDof ? m.dash(moving, moving) : m.dash(0, kDof - 1);
    m.start();
    auto goal = m.send(dash);
    m.run(0.55);
    const Vector speed = m.arm.qd, from = m.arm.q;
    CHECK(gap(speed, {}) > 0.96 * kTopSpeed[moving % kDof]);
    m.peak_speed = {};
    if (by_tolerance) {
      Vector ahead = from;
      for (std::size_t j = 0; j < kDof; ++j) ahead[j] += 0.2 * speed[j];
      goal = m.send(m.to(ahead, 0.4), 1e-12);
    } else {
      m.cancel(goal);
    }
    CHECK(m.settles());
    double gained = -INFINITY, stirred = 0.0;  // the speed of the joints that were moving, and of the others
    for (std::size_t j = 0; j < kDof; ++j) {
      if (j == moving || moving == kDof) gained = std::max(gained, m.peak_speed[j] - std::abs(speed[j]));
      else stirred = std::max(stirred, m.peak_speed[j]);
    }
    std::printf(
      "dash %zu: %.3f rad/s, gained %.4f, others %.4f, travel %.3f rad\n", moving, gap(speed, {}), gained, stirred,
      gap(m.arm.q, from));
    const Ending end = m.ending(goal);
    CHECK(gained < 1e-3 && stirred < 0.01 * gap(speed, {}) && m.is(by_tolerance ? Diagnostic::WARN : Diagnostic::OK));
    CHECK(by_tolerance ? end.phase == Phase::aborted && end.code == -4 : end.phase == Phase::cancelled && end.code == 0);
    CHECK(m.reaches(kHome));
  }
}

SCENARIO(a_cancel_at_full_speed_speeds_no_joint_up) { stop_each_dash(false); }
SCENARIO(an_abort_at_full_speed_speeds_no_joint_up) { stop_each_dash(true); }

SCENARIO(a_goal_can_follow_a_cancel_at_once)
{
  Cell m(true);
  const Trajectory dash = m.dash(0, kDof - 1);
  m.start();
  const auto goal = m.send(dash);
  m.run(0.55);
  m.cancel(goal);
  m.run(0.06);
  CHECK(m.reaches(kHome));
}

SCENARIO(a_goal_to_stop_where_it_is_brakes_and_comes_back)
{
  Cell m(true);
  const Trajectory dash = m.dash(0, kDof - 1);
  m.start();
  m.send(dash);
  m.run(0.55);
  const Vector here = m.q;
  const auto goal = m.send(m.to(here, 0.0));
  CHECK(m.settles() && m.is(Diagnostic::OK) && m.ending(goal).phase == Phase::succeeded && gap(m.q, here) < 1e-3);
}

SCENARIO(a_goal_of_positions_only_is_followed)
{
  for (double speed : {0.3, 1.0, 1.5, 2.0}) {
    Cell m(true);
    m.start();
    Vector far = kHome;
    for (double & q : far) q += 0.4 * speed;
    Trajectory lines = m.to(kHome, 0.0);
    m.add_point(lines, 0.4, far);
    m.add_point(lines, 0.8, kHome);
    for (auto & point : lines.points) point.velocities = point.accelerations = {};
    const auto goal = m.send(lines);
    CHECK(!m.send(lines, 0.001));  // too tight for the corner
    if (!goal && speed > 1.5) continue;
    m.run(2.5);
    std::printf("peak %.3f rad/s, for lines of %.1f\n", gap(m.peak_speed, {}), speed);
    CHECK(m.is(Diagnostic::OK) && m.ending(goal).phase == Phase::succeeded && gap(m.peak_speed, {}) < speed + 0.01 * kTopSpeed[0]);
  }
}

SCENARIO(a_late_cycle_aborts_the_goal_and_the_arm_is_held)
{
  for (double period : {0.06, 0.12, -1e-4}) {
    if (period > 0.0 && period <= 50 * kDt) continue;
    for (bool moving : {true, false}) {
      Cell m(true);
      m.arm.overweight = moving ? 0.0 : 0.1;
      const Trajectory dash = moving ? m.dash(0, 0) : m.to(kHome, 3.0);
      m.start();
      const auto goal = m.send(dash);
      m.run(0.55);
      m.elapse(period - kDt);
      m.update(period);
      CHECK(m.settles() && m.is(Diagnostic::WARN, "late") && m.status().values[1].value == "1");
      CHECK(m.ending(goal).phase == Phase::aborted && m.ending(goal).code == -4);
      m.arm.overweight = 0.0;
      CHECK(m.reaches(kHome));
    }
  }
}

SCENARIO(a_late_cycle_leaves_a_held_arm_where_it_is)
{
  Cell m(false);
  m.start();
  CHECK(m.reaches(kAway) && m.settles());
  for (int i = 0; i < 3; ++i) m.elapse(0.12 - kDt), m.update(0.12);
  CHECK(m.drift(1.0) < 1e-3 && m.is(Diagnostic::OK) && m.status().values[1].value == "3" && m.reaches(kHome));
}

SCENARIO(missed_reads_are_ridden_out)
{
  Cell m(false);
  m.start();
  const auto goal = m.send(m.to(kAway));
  for (int misses = 1; misses <= 3; ++misses) {
    for (bool all : {false, true}) {
      m.run(0.1);
      for (int i = 0; i < misses; ++i) {
        const Vector before = m.effort;
        m.q[kDof - 1] = NAN;
        if (all) m.q.fill(NAN), m.qd.fill(NAN);
        m.update();
        CHECK(gap(m.effort, before) < 1.0);
      }
    }
  }
  m.run(1.0);
  CHECK(m.ending(goal).phase == Phase::succeeded && m.is(Diagnostic::OK));
}

SCENARIO(a_dead_sensor_latches_and_the_other_joints_hold)
{
  Cell m(false);
  m.start();
  const auto goal = m.send(m.to(kAway));
  m.run(0.5);
  m.sensors = [&] { m.q[kDof - 1] = NAN; };
  CHECK(m.settles() && m.is(Diagnostic::ERROR, m.joints[kDof - 1].c_str()) && m.status().values[0].value != "0");
  CHECK(m.ending(goal).phase == Phase::aborted && !m.send(m.to(kHome)) && !m.reset_fault());
  m.sensors = nullptr;
  m.run(0.1);
  CHECK(m.reset_fault() && m.drift(0.5) < 0.02 && m.reaches(kHome));
}

// As MoveIt Servo's: one point, 34 ms ahead, with a velocity. The messages come a little early or late.
SCENARIO(streamed_points_do_not_jolt)
{
  for (double interval : {0.032, 0.034, 0.036}) {
    for (bool from_measured : {true, false}) {
      Cell m(true, {{"allow_nonzero_velocity_at_trajectory_end", true}});
      m.start();
      Vector target = kHome, velocity{};
      velocity[0] = 0.5;
      double least = INFINITY, most = -INFINITY;
      for (int i = 0; i < 50; ++i) {
        target[0] = (from_measured ? m.q[0] : target[0]) + 0.034 * velocity[0];
        m.publish(m.to(target, 0.034, velocity));
        for (long k = 0; k < std::lround(interval / kDt); ++k) {
          m.update();
          if (i >= 25) least = std::min(least, m.effort[0]), most = std::max(most, m.effort[0]);
        }
      }
      std::printf("every %.0f ms: %.2f to %.2f N m at %.3f rad/s\n", 1e3 * interval, least, most, m.qd[0]);
      CHECK(most - least < 2.0 && std::abs(m.qd[0] - 0.5) < 0.05);
      CHECK(m.settles() && m.is(Diagnostic::OK) && std::abs(m.q[0] - target[0]) < 0.08);
    }
  }
}

SCENARIO(a_stream_stops_short_of_a_limit)
{
  Cell m(true, {{"allow_nonzero_velocity_at_trajectory_end", true}, {"stream_timeout", 1.0}});
  Vector target = kHome, velocity{};
  target[0] = kMost[0] - 1.0;
  m.place(target);
  m.start();
  for (int i = 0; i < 80; ++i) {
    velocity[0] = std::min(0.1 * i, 1.0);
    target[0] = m.q[0] + 0.034 * velocity[0];
    m.publish(m.to(target, 0.034, velocity));
    m.run(0.034);
    CHECK(m.q[0] < kMost[0] + 2e-3);
  }
  CHECK(m.q[0] > kMost[0] - 0.2 && m.status().level != Diagnostic::ERROR);
}

SCENARIO(a_setting_is_applied_or_refused)
{
  for (bool while_active : {false, true}) {
    Cell m(true);
    m.start();
    if (!while_active) m.deactivate();
    const std::string tolerance = "constraints." + m.joints[0] + ".trajectory";
    CHECK(!m.set({tolerance, -3.0}) && !m.set({"stream_timeout", -3.0}) && !m.set({"constraints.elbow.goal", 0.1}));
    CHECK(!m.set({"joints", std::vector<std::string>{"a"}}) && !m.set({"action_monitor_rate", 10.0}) && m.set({tolerance, 0.001}));
    CHECK(while_active || m.activate());
    m.arm.blocked = true;
    const auto goal = m.send(m.to(kAway, 4.0));
    m.run(0.4);
    CHECK(m.ending(goal).code == -4 && m.ending(goal).reason.find("path tolerance") != std::string::npos);
  }
}

SCENARIO(a_slow_loop_is_refused)
{
  Manager slow({{"holds_gravity", false}}, 100);
  CHECK(slow.configure() != kKnowsRate);
}

SCENARIO(an_arm_far_past_a_limit_can_come_back)
{
  Vector outside = kHome, further = kHome, inside = kHome;
  outside[0] = kMost[0] + 0.2, further[0] = kMost[0] + 0.3, inside[0] = kMost[0] - 0.2;
  Cell m(true);
  m.place(outside);
  m.start();
  CHECK(m.drift(0.2) < 1e-4 && !m.send(m.to(further)) && m.reaches(inside));

  m.sensors = [&] { m.q[0] = m.qd[0] = NAN; };  // it is carried out again, unseen
  m.run(1.0);
  m.sensors = nullptr;
  m.arm.q[0] = outside[0];
  m.run(0.5);
  CHECK(m.is(Diagnostic::ERROR) && m.q[0] > kMost[0] + 0.1 && m.reset_fault());
  m.run(0.5);
  CHECK(m.is(Diagnostic::OK) && m.reaches(inside));
}

SCENARIO(activation_catches_a_falling_arm)
{
  for (double fall : {0.05, 0.15, 0.3}) {
    Cell m(false);
    CHECK(m.configure());
    m.elapse(fall);
    std::printf("after %.2f s it falls at %.2f rad/s\n", fall, gap(m.qd, {}));
    CHECK(m.activate() && m.settles() && m.is(Diagnostic::OK) && m.reaches(kHome));
  }
}

SCENARIO(hardware_that_ignores_effort_aborts_the_goal)
{
  Cell m(true);
  m.arm.blocked = true;
  m.start();
  const auto goal = m.send(m.to(kAway));
  m.run(1.0);
  CHECK(m.ending(goal).phase == Phase::aborted && m.ending(goal).code == -4);
}

SCENARIO(the_payload_changes_at_run_time)
{
  Cell m(false);
  m.start();
  CHECK(!m.set({"payload", Values{-1.0}}) && !m.set({"payload", Values{1.0, 0.0}}) && !m.set({"payload", Values{NAN}}));
  CHECK(m.drift(0.2) < 1e-6);
  for (bool laden : {true, false}) {
    CHECK(m.set({"payload", laden ? Values(kPayload.begin(), kPayload.end()) : Values{0.0}}));
    m.arm.laden = laden;
    const double moved = m.drift(1.0);  // while the torque-rate limit catches up with the sudden load
    std::printf("moved %.5f rad\n", moved);
    CHECK(moved < 0.02 && gap(m.effort, m.arm.weight()) < 0.05 && m.reaches(kAway) && m.reaches(kHome));
  }
}

// For Cartesian impedance of 500 N/m with a chosen inertia, which takes a push from the sensor alone.
SCENARIO(a_wrench_is_read_in_the_sensors_frame)
{
  CHECK(!Manager().configure());
  // The sensor is 0.1 m behind the tip and a quarter turn about z. 0.8 kg hang on it, 0.03 m along the tip's x.
  Cell m(true, {{"wrench.sensor", std::string("wrist")}, {"wrench.pose", Values{0, 0, -0.1, 0, 0, M_PI / 2}},
                {"wrench.load", Values{0.8, 0.03, 0, 0}}});
  double pose[4][4];
  m.sensors = [&] {
    plant_pose(m.arm.q.data(), pose[0]);
    double f[3] = {}, w[3];  // the push and the weight, in the tip's axes
    for (int i = 0; i < 3; ++i) {
      w[i] = -0.8 * 9.81 * pose[2][i];
      for (int k = 0; k < 3; ++k) f[i] += pose[k][i] * m.arm.push[k];
    }
    const double n[] = {-0.1 * (f[1] + w[1]), 0.1 * (f[0] + w[0]) - 0.03 * w[2], 0.03 * w[1]};
    m.wrench = {f[1] + w[1], -f[0] - w[0], f[2] + w[2], n[1], -n[0], n[2]};
  };
  m.elapse(0.0);
  m.start();
  CHECK(m.drift(0.5) < 1e-3);
  const double before[] = {pose[0][3], pose[1][3], pose[2][3]};
  m.arm.push = {5.0, -10.0, 2.5};
  m.run(3.0);
  for (int i = 0; i < 3; ++i) {
    std::printf("%.5f m for %.1f N\n", pose[i][3] - before[i], m.arm.push[i]);
    CHECK(std::abs(pose[i][3] - before[i] - m.arm.push[i] / 500.0) < 2e-4);
  }
  CHECK(m.is(Diagnostic::OK));

  // This law is 0.2 s early, and adds the wanted wrench.
  m.arm.push = {};
  m.run(2.0);
  Vector turned = kHome;
  turned[0] += 0.4;
  m.send(m.to(turned, 2.0));
  m.run(0.8);
  std::printf("half way at 0.8 s: %.5f rad\n", m.arm.q[0] - kHome[0]);
  CHECK(std::abs(m.arm.q[0] - kHome[0] - 0.2) < 0.01);
  m.run(2.5);
  const double height = pose[2][3];
  CHECK(!m.set({"wrench.reference", Values(6, NAN)}) && m.set({"wrench.reference", Values{0, 0, -5, 0, 0, 0}}));
  m.run(3.0);
  std::printf("%.5f m for a wanted 5 N\n", pose[2][3] - height);
  CHECK(pose[2][3] < height - 0.002);
  m.sensors = [&] { m.wrench[4] = NAN; };
  CHECK(m.settles() && m.is(Diagnostic::ERROR));
}
