"""The domains of DEHRL (Song et al. 2019, arXiv:1811.04324), in which skills have to be found before any reward."""
