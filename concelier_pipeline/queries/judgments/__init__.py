"""Answers questions about accepted risks and ruled-out flaws: their scope, their states and their VEX."""
