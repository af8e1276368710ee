"""Simulated boards, for the demo, tests and benchmarks. No evidence of accuracy."""
