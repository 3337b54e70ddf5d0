// What both drivers share: checks, named scenarios, a simulated arm, and counts of allocations and locks.
#pragma once

#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "plant.h"

#define CHECK(condition) \
  ((condition) ? (void)0 : (std::printf("line %d: %s\n", __LINE__, #condition), std::exit(1)))

inline std::map<std::string, void (*)()> scenarios;
#define SCENARIO(name)                                    \
  void name();                                            \
  const bool name##_known = (scenarios[#name] = name);    \
  void name()

inline thread_local int heap_calls = 0, lock_calls = 0;

extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const void *, std::size_t), void (*)(const void *));

extern "C" int pthread_mutex_lock(pthread_mutex_t * mutex)
{
  ++lock_calls;
  return reinterpret_cast<int (*)(pthread_mutex_t *)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"))(mutex);
}

// How often it allocates, frees or locks.
template <class Work>
int forbidden_calls(Work work)
{
  const int before = heap_calls + lock_calls;
  work();
  return heap_calls + lock_calls - before;
}

using Vector = std::array<double, PLANT_DOF>;
constexpr double kDt = 1e-3;
constexpr Vector kHome = {0.3, 0.1, -0.5}, kAway = {0.9, 0.2, 0.4};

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
  bool blocked = false;

  void move(const Vector & tau)
  {
    Vector qdd;
    CHECK(plant_forward_dynamics(q.data(), qd.data(), tau.data(), qdd.data()) == PLANT_OK);
    for (std::size_t j = 0; j < q.size(); ++j) {
      const double before = blocked ? 0.0 : qd[j];
      qd[j] = blocked ? 0.0 : before + kDt * qdd[j];
      q[j] += 0.5 * kDt * (before + qd[j]);
    }
  }

  Vector weight() const
  {
    Vector tau;
    plant_gravity_torque(q.data(), tau.data());
    return tau;
  }
};

int main(int count, char ** arguments)
{
  __sanitizer_install_malloc_and_free_hooks(
    [](const void *, std::size_t) { ++heap_calls; }, [](const void *) { ++heap_calls; });
  CHECK(count == 2);
  scenarios.at(arguments[1])();
}
