"""Workloads, and checkers that share no code with Berth."""
