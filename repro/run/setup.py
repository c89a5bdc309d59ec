from repro.store.setup import Setup as Setup
