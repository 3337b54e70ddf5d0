# MOCK of the ROS packages, for tests. It runs after project(), as CMAKE_PROJECT_INCLUDE. See README.md.
set(mocks ${CMAKE_CURRENT_LIST_DIR})
set(forwarding ${CMAKE_BINARY_DIR}/mock_include)

foreach(header
    control_msgs/action/follow_joint_trajectory control_msgs/msg/joint_trajectory_controller_state
    controller_interface/controller_interface diagnostic_msgs/msg/diagnostic_status pluginlib/class_list_macros rclcpp/rclcpp
    rclcpp_action/rclcpp_action rclcpp_lifecycle/lifecycle_node std_srvs/srv/trigger
    trajectory_msgs/msg/joint_trajectory)
  string(REGEX REPLACE "/.*" "" package ${header})
  file(WRITE ${forwarding}/${header}.hpp "#include \"${mocks}/controller.hpp\"\n")
  list(APPEND packages ${package})
endforeach()
list(REMOVE_DUPLICATES packages)

foreach(package ament_cmake ${packages})
  set(${package}_DIR ${CMAKE_BINARY_DIR}/mock_packages)
  file(WRITE ${${package}_DIR}/${package}Config.cmake
    "add_library(${package}::${package} INTERFACE IMPORTED)\n"
    "target_include_directories(${package}::${package} INTERFACE \"${forwarding}\" \"${mocks}/${DISTRIBUTION}\")\n"
    "set(${package}_TARGETS ${package}::${package})\n")
endforeach()
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)

function(pluginlib_export_plugin_description_file category file)
  if(NOT category STREQUAL controller_interface OR NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${file})
    message(FATAL_ERROR "The controller manager would not find this plugin.")
  endif()
endfunction()
function(ament_export_libraries)
endfunction()
function(ament_package)
endfunction()
