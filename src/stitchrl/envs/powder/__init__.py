"""Powderworld (Frans and Isola, arXiv:2211.13051), with the elements and tasks that OGBench uses."""
