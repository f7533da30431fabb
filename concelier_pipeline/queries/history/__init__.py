"""How one flaw changed over time."""
