"""Cube, Scene and Puzzle: a UR5e arm with a Robotiq 2F-85 gripper, at a table."""
