"""Studies made of several simulations."""

from armwright.studies.comparison import Comparison, compare, published_comparison

__all__ = ["Comparison", "compare", "published_comparison"]
