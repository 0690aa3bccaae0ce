"""`python -m featmatch`."""

from featmatch.cli import main

if __name__ == "__main__":
    main()
