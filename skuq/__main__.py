"""Run the command line as ``python -m skuq``."""

from skuq.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
