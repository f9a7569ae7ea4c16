"""Results as terminal text, HTML and Plotly figures. Nothing here computes a figure."""
