"""The runner for plain processes on this machine."""
