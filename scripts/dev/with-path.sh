#!/bin/bash
# Runs a test program with the PATH that sudo has replaced.
PATH=$VHD_TEST_PATH exec "$@"
