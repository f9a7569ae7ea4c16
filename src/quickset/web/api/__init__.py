"""The JSON API, through which the pages also make every change."""
