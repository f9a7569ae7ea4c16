"""The browser interface and its JSON API, over a workspace."""
