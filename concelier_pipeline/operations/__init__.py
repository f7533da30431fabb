"""What an operator does outside a pipeline run: status, verify, dump, restore and sending events again."""
