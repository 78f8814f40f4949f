"""`python -m millpond_proxy` is the `millpond` command."""

from millpond_proxy.cli import main

main(prog_name="millpond")
