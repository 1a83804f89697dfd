"""Which cards, drivers, CUDA or CANN, torch and Python go together. known.yml holds the facts."""
