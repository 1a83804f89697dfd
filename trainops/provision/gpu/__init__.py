"""What playbooks/gpu.yml computes."""
