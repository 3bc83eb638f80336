#include "client/commands.h"

#include "client/fetch/fetch.h"
#include "client/local/commands.h"
#include "client/socket/daemon/daemon.h"
#include "client/ui/policy_show.h"

const struct command client_commands[] = {
    {NULL, "[OPTIONS] URL...",
     "Fetch over HTTPS, and check who is on the path and what they changed.",
     TAKES_FETCH | TAKES_FIELDS, fetch_run},
    {"forward", "--listen ADDR --to HOST:PORT [OPTIONS] URL",
     "Carry each local connection to one target, through the server at URL.",
     TAKES_LISTEN | TAKES_TO, forward_run},
    {"socks", "--listen ADDR [OPTIONS] URL",
     "Be a local SOCKS5 proxy whose connections leave from the server at URL.", TAKES_LISTEN,
     socks_run},
    {"tun", "--address CIDR [OPTIONS] URL",
     "Carry IP packets between a new TUN device and the server at URL.", TAKES_ADDRESS, tun_run},
    {"proxy", "--listen [ADDR:]PORT [OPTIONS] URL",
     "Take plain HTTP from local programs, and carry it to one origin, verified.",
     TAKES_LISTEN | TAKES_FIELDS, proxy_run},
    {"daemon", "[--socket PATH] [OPTIONS]", "Do the TLS of programs that use the socket library.",
     TAKES_SOCKET, socket_daemon_run},
    {"policy", "[--program FILE] [OPTIONS] URL",
     "Print the rules of the policy that apply to URL, and where each comes from.", TAKES_PROGRAM,
     policy_show_run},
    {0},
};
