"""How the toolkit and the runtime read the files that people write, and how large they may be."""
