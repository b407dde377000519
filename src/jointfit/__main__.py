"""``python -m jointfit``."""

from jointfit.cli import main

main()
