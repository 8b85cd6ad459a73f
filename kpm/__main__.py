"""`python -m kpm` is the `kpm` command."""

from kpm.app.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
