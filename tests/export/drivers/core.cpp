// Drives the exported core, which needs no ROS, against a simulated arm.
#include <mutex>
#include <thread>

#include "core/goal_server.hpp"
#include "core/loop.hpp"
#include "arm.hpp"
#include "fixture.hpp"
#include "real_time.hpp"

using namespace odd_arm;

struct Bench {
  Channels channels;
  Loop loop{channels};
  GoalServer server{channels};
  Arm arm;
  double worst_error = 0.0;

  explicit Bench(const Vector & q = kHome, double first_period = kDt)
  {
    arm.q = q;
    CHECK(forbidden_calls([&] { CHECK(loop.activate({arm.q, arm.qd}) == 0); }) == 0);
    CHECK(update(arm.q, arm.qd, first_period) == 0);
  }

  int update(const Vector & q, const Vector & qd, double period = kDt)
  {
    int fault = 0;
    CHECK(forbidden_calls([&] { fault = loop.update({q, qd}, period); }) == 0);
    arm.move(loop.effort());
    return fault;
  }

  void run(double seconds)
  {
    for (int i = 0; i < std::lround(seconds / kDt); ++i) {
      update(arm.q, arm.qd);
      worst_error = std::max(worst_error, gap(server.status().desired.q, server.status().actual.q));
    }
  }

  Request to(const Vector & q, double seconds)
  {
    Request request;
    request.joint_names = server.settings().joints;
    request.points.push_back({seconds, {q.begin(), q.end()}, {0, 0, 0}, {0, 0, 0}, {}});
    return request;
  }

  void allow(bool Settings::*flag)
  {
    Settings settings = server.settings();
    settings.*flag = true;
    CHECK(server.set(settings).empty());
  }

  void start(const Request & request) { CHECK(server.submit(request).code == GoalResult::ok); }
  bool ended(GoalResult::Code code, const char * words)
  {
    const auto result = server.result();
    return result && result->code == code && result->reason.find(words) != std::string::npos;
  }
};

SCENARIO(the_counters_see_allocations_and_locks)
{
  std::mutex mutex;
  CHECK(forbidden_calls([] { std::string(100, 'x').at(0); }) == 2);
  CHECK(forbidden_calls([&] { std::lock_guard<std::mutex> lock(mutex); }) >= 1);
}

SCENARIO(activation_holds_position)
{
  Bench b;
  CHECK(gap(b.loop.effort(), b.arm.weight()) < 1e-9);
  b.arm.push = {0.0, 0.0, 2.0};
  b.run(0.1);
  CHECK(gap(b.arm.q, kHome) > 1e-4);
  b.arm.push = {};
  b.run(1.5);
  CHECK(gap(b.arm.q, kHome) < 1e-6);
}

SCENARIO(activation_refuses_a_bad_state)
{
  Channels channels;
  Loop loop(channels);
  CHECK(loop.activate({{0.0, 0.1, NAN}, {}}) == ODD_ARM_BAD_STATE);
  CHECK(loop.update({kHome, {}}, kDt) == 0 && gap(loop.effort(), {}) == 0 && !GoalServer(channels).active());
  CHECK(loop.activate({kHome, {}}) == 0);
}

SCENARIO(an_arm_just_past_its_limit_can_only_come_back)
{
  Bench b({2.02, 0.1, 0.0});
  b.run(0.1);
  CHECK(b.server.check(b.to({2.04, 0.1, 0.0}, 1.0)).code == GoalResult::invalid_goal);
  b.start(b.to({1.5, 0.1, 0.0}, 1.0));
  b.run(1.1);
  CHECK(b.ended(GoalResult::ok, "reached"));
}

SCENARIO(a_goal_is_followed_with_joints_by_name)
{
  Bench b;
  Request request = b.to(kAway, 1.0);
  std::swap(request.joint_names[0], request.joint_names[2]);
  std::swap(request.points[0].positions[0], request.points[0].positions[2]);
  b.start(request);
  b.run(0.99);
  CHECK(!b.server.result());
  b.run(0.5);
  CHECK(b.ended(GoalResult::ok, "reached") && b.worst_error < 1e-3 && gap(b.arm.q, kAway) < 1e-5);
}

SCENARIO(a_partial_goal_holds_the_other_joints)
{
  Bench b;
  b.allow(&Settings::allow_partial_joints);
  b.start({{b.server.settings().joints[1]}, {{1.0, {0.2}, {0.0}, {}, {}}}, 0.0, {}, {}, 0.0});
  b.run(1.5);
  CHECK(gap(b.arm.q, {kHome[0], 0.2, kHome[2]}) < 1e-5);
}

SCENARIO(stamps_delay_a_trajectory_or_join_it_late)
{
  Bench b;
  Request request = b.to(kHome, 0.0);
  request.points.push_back(b.to(kAway, 1.0).points[0]);
  request.delay = -0.5;
  CHECK(b.server.check(request).reason.find("cannot reach the start") != std::string::npos);
  request.delay = -0.01;
  CHECK(b.server.check(request).code == GoalResult::ok);
  request.delay = 0.5;
  b.start(request);
  b.run(0.5);
  CHECK(gap(b.arm.q, kHome) < 1e-6);
  b.run(1.1);
  CHECK(b.ended(GoalResult::ok, "reached"));
}

SCENARIO(preemption_keeps_the_reference_smooth)
{
  Bench b;
  b.start(b.to(kAway, 1.0));
  b.run(0.5);
  const Sample before = b.server.status().desired;
  b.start(b.to(kHome, 1.5));
  b.run(kDt);
  CHECK(gap(b.server.status().desired.q, before.q) < 2e-3 && gap(b.server.status().desired.qd, before.qd) < 1e-3);
  b.run(1.4);
  CHECK(!b.server.result());
  b.run(0.6);
  CHECK(b.ended(GoalResult::ok, "reached") && b.worst_error < 1e-3 && gap(b.arm.q, kHome) < 1e-5);
}

SCENARIO(a_slow_goal_does_not_swing_with_the_acceleration_that_it_interrupts)
{
  for (bool cancelled : {false, true}) {
    for (double seconds : {2.0, 8.0}) {
      Bench b;
      b.start(b.to(kAway, 1.0));
      b.run(cancelled ? 0.5 : 0.02);
      if (cancelled) b.server.cancel(), b.run(0.098);
      const Vector here = b.arm.q;
      const double speed = gap(b.arm.qd, {});
      b.start(b.to(here, seconds));
      for (double t = 0.0; t < seconds + 0.1; t += 0.1) {
        b.run(0.1);
        CHECK(gap(b.arm.q, here) < 0.2 * speed * seconds + 0.02);  // what its speed alone carries it
      }
      CHECK(b.ended(GoalResult::ok, "reached"));
    }
  }
}

SCENARIO(a_start_that_is_near_in_time_and_place_does_not_jolt)
{
  for (double delay : {0.0, 0.004, 0.01, 0.02, 0.05}) {
    for (double offset : {0.001, 0.004, 0.02}) {
      Bench b;
      Request request = b.to({kHome[0] + offset, kHome[1], kHome[2]}, 0.0);
      request.points.push_back(b.to(kAway, 2.0).points[0]);
      request.delay = delay;
      b.start(request);
      for (int i = 0; i < 100; ++i) {
        b.run(kDt);
        CHECK(gap(b.server.status().desired.qdd, {}) <= 61.0);
      }
    }
  }
}

SCENARIO(streamed_points_keep_their_speed_even_if_they_are_rough)
{
  for (double noise : {0.0, 0.003}) {
    Bench b;
    b.allow(&Settings::allow_final_velocity);
    for (int i = 1; i <= 50; ++i) {
      Request request = b.to({kHome[0] + 0.005 * i + noise * (i % 2), kHome[1], kHome[2]}, 0.0105);
      request.points[0].velocities[0] = 0.5;
      b.start(request);
      b.run(0.01);
      CHECK(std::abs(b.server.status().desired.qd[0] - 0.5) < 0.1);
    }
  }
}

SCENARIO(streamed_lines_are_joined_in_mid_motion)
{
  Bench b;
  for (int i = 0; i < 40; ++i) {
    const double q = b.server.status().desired.q[0];
    Request request = b.to(kHome, 0.0);
    request.from_topic = true;
    request.points = {{0.0, {q, kHome[1], kHome[2]}, {}, {}, {}}, {0.1, {q + 0.07, kHome[1], kHome[2]}, {}, {}, {}}};
    b.start(request);
    b.run(0.03);
  }
  CHECK(std::abs(b.arm.qd[0] - 0.7) < 0.05 && b.server.fault().empty());
}

SCENARIO(a_joint_on_its_limit_does_not_stop_the_others_dead)
{
  for (const auto & [from, to] : {std::pair{-2e-4, -5e-4}, std::pair{0.4, 0.4003}}) {
    Bench b({kHome[0], from, kHome[2]});
    b.start(b.to({kAway[0], to, kAway[2]}, 1.0));
    b.run(0.5);
    const double speed = b.arm.qd[0];
    b.server.cancel();
    b.run(0.03);
    CHECK(b.server.status().desired.qd[0] > 0.5 * speed);
    b.run(1.0);
    CHECK(gap(b.arm.qd, {}) < 1e-3 && b.server.fault().empty());
  }
}

SCENARIO(an_absurd_reading_of_a_continuous_joint_is_a_fault_that_can_be_reset)
{
  for (double reading : {1e12, -1e20, 1e300, double(INFINITY)}) {
    Bench b;
    for (int i = 0; i <= ODD_ARM_MAX_MISSED; ++i) CHECK(!b.update({kHome[0], kHome[1], reading}, {}) == (i < ODD_ARM_MAX_MISSED));
    b.run(0.1);
    CHECK(b.server.reset_fault().empty());
    b.run(0.1);
    CHECK(b.server.fault().empty() && gap(b.server.status().actual.q, b.arm.q) < 1e-3);
  }
}

SCENARIO(a_fault_can_be_read_after_the_deactivation_that_it_caused)
{
  Bench b;
  for (int i = 0; i <= ODD_ARM_MAX_MISSED; ++i) b.update({NAN, 0.1, 0.0}, {});
  b.loop.deactivate();
  CHECK(b.server.fault().find("not finite") != std::string::npos && !b.server.reset_fault().empty());
  CHECK(b.loop.activate({kHome, {}}) == 0 && b.server.fault().empty());
}

SCENARIO(cancellation_brakes_and_holds)
{
  Bench b;
  b.start(b.to(kAway, 1.0));
  b.run(0.5);
  const Vector from = b.arm.q, speed = b.arm.qd;
  b.server.cancel();
  CHECK(b.ended(GoalResult::invalid_goal, "stopped"));
  b.run(1.0);
  for (std::size_t j = 0; j < kDof; ++j) {  // on a straight line, in no more than 0.3 s at an even deceleration
    const double seconds = (b.arm.q[j] - from[j]) / speed[j];
    CHECK(seconds > 0.0 && seconds < 0.15 && std::abs(seconds - (b.arm.q[0] - from[0]) / speed[0]) < 2e-3);
  }
  CHECK(gap(b.arm.qd, {}) < 1e-5 && b.worst_error < 2e-3);
}

SCENARIO(a_cancel_at_any_time_stops_short_of_a_limit)
{
  for (double time : {0.1, 0.2, 0.3, 0.4}) {
    Bench b({1.4, 0.1, 0.0});
    b.start(b.to({1.99, 0.1, 0.0}, 0.5));
    b.run(time);
    b.server.cancel();
    for (int i = 0; i < 100; ++i) b.run(0.01), CHECK(b.arm.q[0] < 2.001);
    CHECK(gap(b.arm.qd, {}) < 1e-3 && b.server.fault().empty());
  }
}

SCENARIO(a_blocked_arm_violates_the_path_tolerance)
{
  Bench b;
  b.run(1.0);
  Request request = b.to(kAway, 1.0);
  request.path_tolerance.push_back({request.joint_names[2], 0.01, 0.0});
  b.start(request);
  b.arm.blocked = true;
  while (!b.server.result()) b.run(kDt);
  CHECK(b.ended(GoalResult::path_tolerance_violated, request.joint_names[2].c_str()) && b.worst_error < 0.0105);
  const double push = gap(b.loop.effort(), b.arm.weight());
  b.run(0.3);
  CHECK(gap(b.loop.effort(), b.arm.weight()) < 0.2 * push && b.server.fault().empty());
}

SCENARIO(a_blocked_arm_misses_the_goal_tolerance)
{
  Bench b;
  Settings settings = b.server.settings();
  settings.tolerances.path_position[2] = 0.01;
  CHECK(b.server.set(settings).empty());
  Request request = b.to({kHome[0], kHome[1], kHome[2] + 0.03}, 1.0);
  request.path_tolerance.push_back({request.joint_names[2], -1.0, 0.0});
  request.goal_time_tolerance = 0.2;
  b.start(request);
  b.arm.blocked = true;
  b.run(1.19);
  CHECK(!b.server.result());
  b.run(0.02);
  CHECK(b.ended(GoalResult::goal_tolerance_violated, "not met") && b.server.status().desired.q[2] <= kHome[2]);
}

SCENARIO(malformed_trajectories_leave_the_motion_alone)
{
  Bench b;
  b.start(b.to(kAway, 1.0));
  b.run(0.1);
  const auto refused = [&](GoalResult::Code code, const char * words, void (*spoil)(Request &)) {
    Request request = b.to(kHome, 1.0);
    request.points.push_back(b.to(kAway, 2.0).points[0]);
    CHECK(b.server.check(request).code == GoalResult::ok);
    spoil(request);
    const GoalResult result = b.server.submit(request);
    std::puts(result.reason.c_str());
    CHECK(result.code == code && result.reason.find(words) != std::string::npos);
  };
  const auto goal = GoalResult::invalid_goal, joints = GoalResult::invalid_joints;
  refused(joints, "unknown joint 'x'", [](Request & r) { r.joint_names[0] = "x"; });
  refused(joints, "twice", [](Request & r) { r.joint_names[0] = r.joint_names[1]; });
  refused(joints, "missing", [](Request & r) { r.joint_names.pop_back(); });
  refused(joints, "no joint", [](Request & r) { r.joint_names.clear(); });
  refused(joints, "unknown", [](Request & r) { r.goal_tolerance.push_back({"x", 0.1, 0.0}); });
  refused(goal, "no points", [](Request & r) { r.points.clear(); });
  refused(goal, "point 2: positions must have", [](Request & r) { r.points[1].positions.clear(); });
  refused(goal, "velocities must have", [](Request & r) { r.points[1].velocities.push_back(0.0); });
  refused(goal, "positions must be finite", [](Request & r) { r.points[0].positions[2] = NAN; });
  refused(goal, "accelerations must be finite", [](Request & r) { r.points[1].accelerations[0] = INFINITY; });
  refused(goal, "passes its", [](Request & r) { r.points[1].accelerations[2] = 1e308; });
  refused(goal, "after that", [](Request & r) { r.points[1].time = 1.0; });
  refused(goal, "not negative", [](Request & r) { r.points[0].time = -1.0; });
  refused(goal, "past its position limit", [](Request & r) { r.points[1].positions[0] = 2.1; });
  refused(goal, "velocity limit", [](Request & r) { r.points[1].time = 1.05; });
  refused(goal, "cannot reach the start", [](Request & r) { r.points[0].time = 0.0, r.points[0].positions[0] = 1.0; });
  refused(goal, "cannot reach the start", [](Request & r) { r.points[0].time = 0.1, r.points[0].positions[0] = 1.0; });
  refused(goal, "not at rest", [](Request & r) { r.points[1].velocities[0] = 0.1; });
  refused(goal, "tolerance", [](Request & r) { r.goal_time_tolerance = -2.0; });
  refused(GoalResult::old_header_timestamp, "past", [](Request & r) { r.delay = -2.5; });
  b.run(1.0);
  CHECK(b.ended(GoalResult::ok, "reached"));
}

SCENARIO(a_start_that_went_out_of_reach_is_not_jumped_to)
{
  Bench b;
  b.start(b.to(kHome, 0.0));
  b.arm.q = kAway;
  b.loop.deactivate();
  b.loop.activate({b.arm.q, b.arm.qd});
  b.run(0.1);
  CHECK(b.ended(GoalResult::invalid_goal, "deactivated") && gap(b.arm.q, kAway) < 1e-9);

  Command late;
  CHECK(prepare(b.to(kAway, 0.0), b.server.settings(), b.server.status(), late).code == GoalResult::ok);
  late.epoch = b.channels.epoch;
  b.start(b.to(kHome, 1.0));
  b.run(1.5);
  b.channels.commands.post(late);
  b.run(0.1);
  CHECK(b.server.status().outcome == Outcome::unreachable && gap(b.arm.q, kHome) < 1e-5);
}

SCENARIO(a_missed_reading_does_not_meet_a_goal)
{
  Bench b;
  b.arm.blocked = true;
  b.start(b.to({kHome[0] + 0.03, kHome[1], kHome[2]}, 0.3));
  b.run(0.4);
  CHECK(b.update({NAN, NAN, NAN}, {}) == 0 && !b.server.result());
  CHECK(b.server.check(b.to(kHome, 1.0)).code == GoalResult::ok);
}

SCENARIO(periods)
{
  for (double period : {-kDt, double(NAN), 1.0}) {
    Bench b(kHome, period);
    CHECK(b.server.status().late_cycles == 0);  // the first one means nothing
    b.start(b.to(kHome, 1.0));
    CHECK(b.update(kHome, {}, kDt) == 0 && b.update(kHome, {}, 0.0) == 0 && b.update(kHome, {}, 20 * kDt) == 0);
    CHECK(!b.server.result());
    CHECK(b.update(kHome, {}, period) == 0 && b.ended(GoalResult::path_tolerance_violated, "late"));
  }
  for (double periods : {2.0, 2.6, 10.0, 100.0}) {
    Bench b;
    for (int i = 0; i < 500; ++i) b.update(kHome, {}, periods * kDt);
    CHECK((b.server.fault().find("slower") != std::string::npos) == (periods > 2.5));
  }
}

SCENARIO(a_simulator_can_pause_in_mid_motion)
{
  Bench b;
  b.start(b.to(kAway, 1.0));
  b.run(0.5);
  const Reading paused{b.server.status().actual.q, b.server.status().actual.qd};
  const Joints effort = b.loop.effort();
  for (int i = 0; i < 1000; ++i) CHECK(b.loop.update(paused, 0.0) == 0 && b.loop.effort() == effort);
  b.run(0.6);
  CHECK(b.ended(GoalResult::ok, "reached"));
}

SCENARIO(a_goal_that_ends_in_motion_succeeds_and_then_brakes)
{
  Bench b;
  b.allow(&Settings::allow_final_velocity);
  Request request = b.to(kAway, 1.0);
  request.points[0].velocities[0] = 0.5;
  b.start(request);
  b.run(1.04);
  CHECK(b.ended(GoalResult::ok, "reached") && std::abs(b.arm.qd[0] - 0.5) < 0.01);
  b.run(1.0);
  CHECK(b.ended(GoalResult::ok, "reached") && gap(b.arm.qd, {}) < 1e-4 && b.arm.q[0] < kAway[0] + 0.1);
}

SCENARIO(a_continuous_joint_wraps_round)
{
  Bench b({0.3, 0.1, 3.0});
  b.start(b.to({0.3, 0.1, -3.0}, 1.0));
  for (int i = 0; i < 1500; ++i) CHECK(!b.update({b.arm.q[0], b.arm.q[1], std::remainder(b.arm.q[2], kTwoPi)}, b.arm.qd));
  CHECK(b.ended(GoalResult::ok, "reached") && std::abs(b.arm.q[2] - (kTwoPi - 3.0)) < 1e-5);
}

SCENARIO(joints_can_be_renamed_but_not_reordered)
{
  Settings settings;
  for (auto & name : settings.joints) name = "left_" + name;
  CHECK(settings.problem().empty());
  std::swap(settings.joints[0], settings.joints[1]);
  CHECK(settings.problem().find("order") != std::string::npos);
  settings.joints = {"a", "b", "b"};
  CHECK(settings.problem().find("different") != std::string::npos);
}

SCENARIO(the_triple_buffer_never_tears_a_value)
{
  TripleBuffer<std::vector<int>> box;
  constexpr int kLast = 20000;
  std::thread writer([&] {
    for (int i = 1; i <= kLast; ++i) box.post(std::vector<int>(8, i));
  });
  for (int seen = 0; seen < kLast; std::this_thread::yield()) {
    bool fresh = false;
    CHECK(forbidden_calls([&] { fresh = box.poll(); }) == 0);
    if (!fresh) continue;
    CHECK(box.latest().front() > seen && box.latest().front() == box.latest().back());
    seen = box.latest().front();
  }
  writer.join();
}

// Reads points as rows of t, q, qd and qdd, and prints the reference and the position at each update.
SCENARIO(replay)
{
  int derivatives = 0;
  CHECK(std::scanf("%d", &derivatives) == 1);
  Bench b;
  Request request = b.to(kHome, 0.0);
  request.points.clear();
  for (Point point; std::scanf("%lf", &point.time) == 1; point = {}) {
    std::vector<double> * fields[] = {&point.positions, &point.velocities, &point.accelerations};
    for (int i = 0; i < 3 * (derivatives + 1); ++i) CHECK(std::scanf("%lf", &fields[i / 3]->emplace_back()) == 1);
    request.points.push_back(point);
  }
  b.start(request);
  while (!b.server.result()) {
    b.run(kDt);
    const Status & s = b.server.status();
    for (const auto & values : {s.desired.q, s.desired.qd, s.desired.qdd, s.actual.q}) {
      for (double x : values) std::printf("%.17g ", x);
    }
    std::printf("%.17g\n", s.elapsed);
  }
  CHECK(b.ended(GoalResult::ok, "reached"));
}
