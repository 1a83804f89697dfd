"""`invoke init --job`: a first job.yml, from what a folder holds."""
