"""Windows of a recording: cutting them, finding those that overlap, and holding them out."""
