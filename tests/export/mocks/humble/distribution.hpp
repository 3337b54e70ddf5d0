// MOCK of what is particular to ROS 2 Humble, for tests. See ../README.md.
#pragma once

namespace mock {
constexpr bool kJazzy = false;
template <class Node>
using NodeOfConstController = Node;
}  // namespace mock

namespace hardware_interface {

struct LoanedStateInterface {
  double * value;
  bool * busy;  // never looked at: on Humble, reading and writing cannot fail
  double get_value() const { return *value; }
};

struct LoanedCommandInterface : LoanedStateInterface {
  void set_value(double command) { *value = command; }
};

}  // namespace hardware_interface
