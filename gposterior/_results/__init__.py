"""What the workflows return: results, their diagnostics, export and plots."""
