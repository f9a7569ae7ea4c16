"""Uploads and data sets: how a file is read, its preview, and their pages."""
