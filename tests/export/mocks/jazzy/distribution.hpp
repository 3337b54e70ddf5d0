// MOCK of what is particular to ROS 2 Jazzy, for tests. See ../README.md.
#pragma once

#include <optional>
#include <type_traits>

namespace mock {
constexpr bool kJazzy = true;
template <class Node>
using NodeOfConstController = const Node;
}  // namespace mock

namespace hardware_interface {

struct LoanedStateInterface {
  double * value;
  bool * busy;  // another thread holds the handle's lock
  [[deprecated]] double get_value() const { return *value; }
  template <class T = double>
  [[nodiscard]] std::optional<T> get_optional(unsigned = 10) const
  {
    return *busy ? std::nullopt : std::optional<T>(*value);
  }
};

struct LoanedCommandInterface : LoanedStateInterface {
  template <class T>
  [[nodiscard]] bool set_value(const T & command, unsigned = 10)
  {
    static_assert(std::is_same_v<T, double>);
    if (!*busy) *value = command;
    return !*busy;
  }
};

}  // namespace hardware_interface
