"""The tasks of DeepMind Control (Tunyasuvunakool et al. 2020, arXiv:2006.12983) that RL Unplugged and DOPE use."""
