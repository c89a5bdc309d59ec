"""The only code that imports torch or transformers, apart from the benchmarks.

`learner`, `checkpoints` and `engines` import neither until a model is loaded, so anything may import them.
"""
