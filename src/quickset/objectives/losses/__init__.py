"""One file for each family of loss. `objectives.registry` names them."""
