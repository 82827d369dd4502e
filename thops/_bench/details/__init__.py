"""Benchmarks that go deeper into one subject. Each runs with ``python -m``."""
