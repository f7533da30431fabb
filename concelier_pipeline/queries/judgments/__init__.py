"""Answers questions about accepted risks and ruled-out flaws: what one would cover, how each stands, and their VEX."""
