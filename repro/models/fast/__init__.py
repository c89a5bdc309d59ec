"""The fast engine: T5's forward pass, decoding and Adafactor, over a checkpoint's own weights.

Read `model` first, then `decoding` and `training`. `learner` puts them behind the Learner protocol, and
`weights`, `kernels`, `decoder` and `folded` hold most of what makes them fast.
"""
