"""idum demo: the weekly loop in a simulated shop, and then its model served."""

from idum_cli.demo.command import demo

__all__ = ["demo"]
