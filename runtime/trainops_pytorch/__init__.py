"""Starts a rank of a PyTorch job."""
