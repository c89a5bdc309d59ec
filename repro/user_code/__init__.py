"""Users' own strategies and metrics: loading them, and hashing them so that records are bound to them."""

from repro.user_code.digests import function_digest, source_digest
from repro.user_code.loading import METRIC, STRATEGY, load_function
from repro.user_code.parts import Parts, function_parts, source_parts

__all__ = [
    "METRIC",
    "STRATEGY",
    "Parts",
    "function_digest",
    "function_parts",
    "load_function",
    "source_digest",
    "source_parts",
]
