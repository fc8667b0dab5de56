"""The command line: argument parsing, printing and exit status."""
