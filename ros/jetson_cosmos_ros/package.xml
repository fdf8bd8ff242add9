<?xml version="1.0"?>
<package format="3">
  <name>jetson_cosmos_ros</name>
  <version>0.3.0</version>
  <description>Launches jetson-cosmos ros, which publishes a vision model's verdicts on image topics.</description>
  <maintainer email="maintainers@example.invalid">The jetson-cosmos project</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
