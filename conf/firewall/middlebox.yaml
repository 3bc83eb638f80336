# A web application firewall before a shop, with the OWASP Core Rule Set as Debian installs it.
listen: 127.0.0.1:8443
cert: waf.pem
key: waf.key
log: waf.log
routes:
  - names: [shop.example.com]
    site-cert: site.pem # for stock clients; its key is not the server's
    site-key: site.key
    next: 127.0.0.1:9443
    origin-ca: ca.pem
    # sealed: accept # if the site has `seal`: the rules then judge only what it leaves open
    # The cheap filters come first, so that the rules spend no time on what those refuse.
    filters:
      - limit: {rate: 100/s, burst: 200, per: ip}
      - block: {path: /admin/*, page: blocked.html}
      - modsecurity:
          rules:
            - modsecurity.conf
            - /etc/modsecurity/crs/crs-setup.conf
            - /usr/share/modsecurity-crs/rules/*.conf
          unreadable: {request: refuse, response: pass}
