"""The `feeds` asset: download what is new in live feeds."""
