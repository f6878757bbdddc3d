"""What the classes print: tables and notes, formatted from fitted arrays."""
