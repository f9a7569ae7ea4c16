"""The one model representation: forest, validator, builder, file format and prediction."""
