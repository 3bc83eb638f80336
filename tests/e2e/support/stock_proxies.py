"""HAProxy and Squid, on loopback."""

from harness import free_port

HAPROXY_TCP = """global
    maxconn 500
    nbthread 1
defaults
    mode tcp
    timeout connect 10s
    timeout client 60s
    timeout server 60s
    timeout check 10s"""


def haproxy(world, servers, bind="", backend=""):
    """HAProxy in TCP mode. Each of `servers` is an address and its options."""
    port, config = free_port(), world.file("haproxy.cfg")
    rows = "\n".join(f"server s{i} {server}" for i, server in enumerate(servers))
    config.write_text(f"""
        {HAPROXY_TCP}
        listen front
            bind 127.0.0.1:{port} {bind}
            retries 5
            option redispatch 1
            {backend}
            {rows}\n""")
    return world.start(port, "haproxy", "-db", "-f", config)


def squid(world, rules):
    """Squid as a forward proxy. `rules` are lines for its file, which say whom it lets in."""
    port, config = free_port(), world.file("squid.conf")
    config.write_text(f"""
        http_port 127.0.0.1:{port}
        {rules}
        dns_nameservers 127.0.0.1
        visible_hostname squid.test
        pid_filename none
        access_log none
        cache_log /dev/null
        cache deny all
        pinger_enable off
        shutdown_lifetime 0 seconds
    """)
    return world.start(port, "squid", "-N", "-n", f"hopseal{port}", "-f", config)
