"""The values of a grown tree's leaves."""
