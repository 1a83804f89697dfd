"""The library behind tasks.py. docs/develop/architecture.md is its map."""
