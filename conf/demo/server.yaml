# The origin. Both sites serve the same page, and the second only inside an inner layer.
listen: 127.0.0.1:9443
sites:
  - names: [origin.test]
    cert: origin.pem
    key: origin.key
    root: www
    middlebox-ca: ca.pem
  - names: [layered.test]
    cert: layered.pem
    key: layered.key
    root: www
    middlebox-ca: ca.pem
    layers:
      - cert: inner.pem
        key: inner.key
