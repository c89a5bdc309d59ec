"""The parts of the benchmark that need torch, Transformers or CTranslate2."""
