#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/net/address.h"
#include "common/net/pipe_relay.h"
#include "common/net/socket.h"
#include "common/tls/context.h"
#include "dishonest.h"

void run_one_turn(void)
{
    /* No task is ours, so nothing would wake us from a longer sleep. */
    if (uv_backend_timeout(loop_uv()) != 0)
        poll(&(struct pollfd){.fd = uv_backend_fd(loop_uv()), .events = POLLIN}, 1, 1);
    uv_run(loop_uv(), UV_RUN_NOWAIT);
}

static bool accept_one(struct cheat *cheat, const char *port)
{
    uint64_t number;
    union address address;
    if (!span_to_number(span_text(port), &number) ||
        !address_of("127.0.0.1", (uint16_t)number, &address))
        return fail(&cheat->error, CHECK_CONFIG, "%s is not a port", port);
    int listener = socket(AF_INET, SOCK_STREAM, 0), fd = -1;
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener, &address.any, address_size(&address)) == 0 && listen(listener, 1) == 0) {
        /* A script cannot find out by connecting, which would use up the one connection. */
        fputs("listening\n", stderr);
        fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    }
    int cause = errno;
    close(listener);
    if (fd < 0)
        return fail(&cheat->error, CHECK_CONFIG, "cannot accept on port %s: %s", port,
                    strerror(cause));
    cheat->client = socket_pipe(fd, &cheat->error);
    return cheat->client;
}

static bool configure(struct cheat *cheat, char **argv)
{
    struct error *error = &cheat->error;
    struct tls_policy policy;
    tls_policy_default(&policy);
    cheat->direction = strcmp(argv[2], "request") == 0 ? DIRECTION_REQUEST : DIRECTION_RESPONSE;
    return host_port_parse(span_text(argv[4]), 0, &cheat->next, error) &&
           (cheat->credential = credential_load(argv[5], argv[6], error)) &&
           (cheat->anchors = anchors_load(argv[7], error)) &&
           (cheat->client_tls = tls_context_server(&policy, cheat->credential, error)) &&
           (cheat->next_tls = tls_context_client(&policy, error));
}

static void split(struct cheat *cheat)
{
    struct pipe_relay relay = {.pipes = {cheat->client, cheat->server}};
    cheat->client = cheat->server = NULL;
    while (pipe_relay_run(&relay, &cheat->error) == IO_WAIT)
        run_one_turn();
    pipe_relay_close(&relay);
}

int main(int argc, char **argv)
{
    struct cheat cheat = {.trick = argc == 8 ? trick_find(argv[1]) : NULL};
    if (!cheat.trick) {
        fputs("usage: dishonest-middlebox TRICK request|response PORT NEXT CERT KEY CA\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    if (!loop_open(&cheat.error))
        return 1;
    if (configure(&cheat, argv) && accept_one(&cheat, argv[3]) && cheat_handshake(&cheat))
        (cheat.trick->plot == PLOT_SPLIT ? split : cheat_relay)(&cheat);
    if (cheat.error.check)
        fprintf(stderr, "%s\n", cheat.error.message);
    pipe_close(cheat.client);
    pipe_close(cheat.server);
    loop_run();
    loop_close();
    tls_context_free(cheat.client_tls);
    tls_context_free(cheat.next_tls);
    anchors_free(cheat.anchors);
    credential_free(cheat.credential);
    return 0;
}
