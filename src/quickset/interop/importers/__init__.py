"""Models trained by XGBoost, LightGBM, CatBoost and scikit-learn, as Quickset models."""

from quickset.interop.importers.sources import import_model

__all__ = ["import_model"]
