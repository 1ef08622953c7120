"""`python -m peerd.cli` is the `peerd` command."""

from peerd.cli import main

if __name__ == "__main__":
    main()
