"""Everything under an output folder: its layout, round records, shared work, tables and checksums."""
