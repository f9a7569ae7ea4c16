"""One run: its fits, its resume file, its result and where that is saved."""
