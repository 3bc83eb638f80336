"""nginx as one process. It verifies its next hop, resumes on both sides and logs only errors."""

from collections.abc import Sequence
from pathlib import Path

from .lab import GROUP, LOOPBACK, ORIGIN, SUITE, Address, Daemon, Host, Lab

STREAM_MODULE = "load_module /usr/lib/nginx/modules/ngx_stream_module.so;"
MODSECURITY_MODULE = "load_module /usr/lib/nginx/modules/ngx_http_modsecurity_module.so;"
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def origin(lab: Lab, host: Host = LOOPBACK, cores: Sequence[int] = (), extra: str = "") -> Daemon:
    """Serves the lab's files over HTTP/2 and HTTP/1.1."""
    address = lab.address(host)
    files = f"root www; open_file_cache max=100; output_buffers 2 256k; {extra}"
    return _start(lab, _http(lab, address, "", files), address, cores)


def application(lab: Lab) -> Daemon:
    """Serves the lab's files without TLS, as a site's backend."""
    address = lab.address(LOOPBACK)
    files = f"listen {address}; root www; open_file_cache max=100;"
    return _start(lab, _http(lab, lab.address(LOOPBACK), "", files), address, ())


def early_origin(lab: Lab, host: Host) -> Daemon:
    """Serves the lab's files on TLS 1.2 and 1.3, with early data."""
    address, (cert, key) = lab.address(host), lab.origin_keys()
    tls = f"""ssl_certificate {cert}; ssl_certificate_key {key}; ssl_protocols TLSv1.2 TLSv1.3;
        ssl_early_data on;"""
    return _start(lab, _http(lab, address, "", "root www;", tls), address, lab.cores)


def reencrypting(lab: Lab, next_hop: Daemon, buffer: str = "16k") -> Daemon:
    """TLS on both sides, and no HTTP."""
    address = lab.address(LOOPBACK)
    config = f"""stream {{ server {{
        listen {address} ssl; {_accepting(lab)}
        proxy_pass {next_hop.address}; proxy_ssl on; proxy_buffer_size {buffer}; {_onward(lab)}
    }} }}"""
    return _start(lab, config, address, lab.own_core(), STREAM_MODULE)


def http(lab: Lab, next_hop: Daemon, extra: str = "", modules: str = "") -> Daemon:
    """An HTTP proxy that keeps its connections onward alive."""
    address = lab.address(LOOPBACK)
    upstream = f"""upstream next {{
        server {next_hop.address}; keepalive 256; keepalive_requests 100000000;
    }}"""
    location = f"""location / {{
        proxy_pass https://next; proxy_http_version 1.1; proxy_set_header Connection "";
        {_onward(lab)} {extra}
    }}"""
    return _start(lab, _http(lab, address, upstream, location), address, lab.own_core(), modules)


def firewall(lab: Lab, next_hop: Daemon, rules: Sequence[Path]) -> Daemon:
    """The HTTP proxy with its ModSecurity module."""
    included = lab.write("conf", "".join(f"Include {path}\n" for path in rules))
    settings = f"modsecurity on; modsecurity_rules_file {included};"
    return http(lab, next_hop, settings, MODSECURITY_MODULE)


def _accepting(lab: Lab) -> str:
    cert, key = lab.origin_keys()
    return f"""ssl_certificate {cert}; ssl_certificate_key {key}; ssl_protocols TLSv1.3;
        ssl_conf_command Ciphersuites {SUITE}; ssl_ecdh_curve {GROUP};
        ssl_session_cache shared:sessions:10m;"""


def _onward(lab: Lab) -> str:
    return f"""proxy_ssl_verify on; proxy_ssl_trusted_certificate {lab.ca};
        proxy_ssl_name {ORIGIN}; proxy_ssl_server_name on;
        proxy_ssl_protocols TLSv1.3; proxy_ssl_conf_command Ciphersuites {SUITE};
        proxy_ssl_conf_command Groups {GROUP};"""


def _http(lab: Lab, address: Address, upstream: str, server: str, tls: str = "") -> str:
    folders = " ".join(f"{name}_temp_path {name};" for name in TEMPORARY)
    return f"""http {{
        access_log off; keepalive_requests 100000000; {folders} {upstream}
        server {{ listen {address} ssl http2; {tls or _accepting(lab)} {server} }}
    }}"""


def _start(
    lab: Lab, config: str, address: Address, cores: Sequence[int], modules: str = ""
) -> Daemon:
    main = f"""{modules} daemon off; master_process off; pid {address.port}.pid; error_log stderr;
        events {{ worker_connections 4096; }}"""
    path = lab.write("conf", f"{main}\n{config}\n")
    return lab.start(["nginx", "-e", "stderr", "-p", lab.folder, "-c", path], address, cores)
