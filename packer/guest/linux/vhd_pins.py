"""A plugin that hides from dnf the other versions of each pinned package. Build time only."""

from pathlib import Path

import dnf

PINS = Path(__file__).resolve().with_name("packages.tsv")


class Pins(dnf.Plugin):  # type: ignore[misc]
    name = "vhd-pins"

    def sack(self) -> None:
        rows = (line.split("\t") for line in PINS.read_text().splitlines())
        pinned = {(name, version.removeprefix("0:")) for name, version in rows}
        named = self.base.sack.query().filter(name=[name for name, _ in pinned])
        # Where the pinned version is not to be had yet, a step may still add its repository.
        at_hand = {package.name for package in named if (package.name, package.evr) in pinned}
        offered = named.available().filter(name=list(at_hand))
        others = [package for package in offered if (package.name, package.evr) not in pinned]
        self.base.sack.add_excludes(offered.filter(pkg=others))
