"""The tasks of DeepMind Control (Tunyasuvunakool et al. 2020, arXiv:2006.12983) that RL Unplugged and DOPE use."""

SUITE = ("cartpole_swingup", "cheetah_run", "finger_turn_hard", "fish_swim", "humanoid_run")
SUITE += ("manipulator_insert_ball", "manipulator_insert_peg", "walker_stand", "walker_walk")  # type: ignore[assignment]
LOCOMOTION = dict.fromkeys(("humanoid_corridor", "humanoid_gaps", "humanoid_walls", "rodent_escape"), 1000)
LOCOMOTION |= dict.fromkeys(("rodent_gaps", "rodent_mazes", "rodent_two_touch"), 1500)
