"""Adapters for the tools around a model. Each imports its tool only when it is used."""
