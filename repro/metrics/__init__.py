"""The metrics of section 4.5, and the BLEU variance of MC Dropout."""
