"""Threadkeep beside the floor and its peers, on the same workloads."""
