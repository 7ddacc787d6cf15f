#!/usr/bin/env bash
# Checks the Java peer with Checkstyle. Installing compiles it, with every warning an error.
set -euo pipefail
cd "$(dirname "$0")/../../.."

tools/install.sh java checkstyle
# Google's rules are warnings unless told otherwise.
out/tools/bin/java -Dorg.checkstyle.google.severity=error -cp 'out/tools/java/checkstyle/*' \
  com.puppycrawl.tools.checkstyle.Main -c /google_checks.xml tools/interop/java/Peer.java
