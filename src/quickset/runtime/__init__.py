"""Errors, the kernel decorator and its cache, threads, vectors and hashed randomness."""
