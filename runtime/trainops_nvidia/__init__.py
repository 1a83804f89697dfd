"""NVIDIA cards: asking nvidia-smi, reading what it prints, and judging their health."""
