"""`python -m churncast`."""

from churncast.cli import main

main()
