"""Growing trees: gradients, histograms, split search, partitioning and leaf values.

Training sees only `backend`, and `cpu`, which puts the stages together. Each stage has a struct of
what it reads and writes, its kernels, and a function that allocates the one and picks the others.
"""
