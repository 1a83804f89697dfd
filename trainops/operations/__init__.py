"""What the tasks do, apart from flags and printing. Start with deploy.py."""
