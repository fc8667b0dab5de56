"""`python -m runoff_cli` is `runoff`."""

from runoff_cli.cli.app import main

if __name__ == "__main__":
    main()
