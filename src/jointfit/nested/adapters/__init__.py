"""Other libraries' steps, as jointfit reads, fits and applies them."""
