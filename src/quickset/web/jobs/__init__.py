"""Training in the background: each job is a folder and a process."""
