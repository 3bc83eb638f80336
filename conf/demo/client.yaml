# The client's anchors. A middlebox is trusted only under middlebox-ca.
cacert: ca.pem
middlebox-ca: ca.pem
require-audit: true
