# The client of scene 2: as client.yaml, with one inner layer that only the origin can open.
cacert: ca.pem
middlebox-ca: ca.pem
require-audit: true
layers:
  - ca: ca.pem
