"""D4RL's MuJoCo tasks (Fu et al. 2020, arXiv:2004.07219), with the physics that recorded their data."""
