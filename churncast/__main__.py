"""`python -m churncast`."""

from churncast.cli.app import main

main()
