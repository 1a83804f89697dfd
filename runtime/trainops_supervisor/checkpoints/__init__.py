"""Checked resume: before an attempt, find the newest whole checkpoint and set torn ones aside."""
