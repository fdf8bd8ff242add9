from setuptools import setup

setup(
    name="jetson_cosmos_ros",
    version="0.3.0",
    packages=[],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/jetson_cosmos_ros"]),
        ("share/jetson_cosmos_ros", ["package.xml"]),
        ("share/jetson_cosmos_ros/launch", ["launch/rules.launch.py"]),
    ],
)
