# The first steps of every job. If the agents lack `vhd`, `packer` or `az`, install them here.
steps:
  - checkout: self
    # A pull request is checked out as a merge, and compared with that merge's first parent.
    fetchDepth: "2"
