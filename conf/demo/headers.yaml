# The middlebox of scene 1. It sets one response field, which is all that its certificate permits.
listen: 127.0.0.1:8443
cert: headers.pem
key: headers.key
routes:
  - names: [origin.test]
    next: 127.0.0.1:9443
    origin-ca: ca.pem
    filters:
      - set-header: {in: response, name: x-frame-options, value: DENY}
