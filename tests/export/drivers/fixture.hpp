// What the drivers share: checks and named scenarios.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#define CHECK(condition) \
  ((condition) ? (void)0 : (std::printf("line %d: %s\n", __LINE__, #condition), std::fflush(stdout), std::_Exit(1)))

inline std::map<std::string, void (*)()> scenarios;
#define SCENARIO(name)                                 \
  void name();                                         \
  const bool name##_known = (scenarios[#name] = name); \
  void name()

int main(int count, char ** arguments)
{
  CHECK(count == 2);
  scenarios.at(arguments[1])();
}
