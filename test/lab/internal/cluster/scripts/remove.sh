#!/bin/bash
# Removes what a lab leaves once its hub has ended.
. "$(dirname "$0")/common.sh"
remove_cgroups
rm -rf --one-file-system "$lab"
