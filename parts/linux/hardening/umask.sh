# shellcheck shell=sh
# Read by login shells on a node.
umask 027
