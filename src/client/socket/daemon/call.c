#include "client/socket/daemon/call.h"

#include <linux/sockios.h>
#include <openssl/crypto.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/socket/daemon/answers.h"
#include "common/service/telemetry/log.h"

enum call_state {
    READING_HEADER,
    READING_VALUE,
    ANSWERING,
    SENDING,
    /* The answer's descriptor counts against the daemon until it is read, so it counts against the
     * user until then too. */
    AWAITING_HANG_UP,
};

struct daemon_call {
    struct list link;
    struct user *payer, *server;
    struct task task;
    struct resident resident;
    struct edge edge;
    struct deadline deadline;
    enum call_state state;

    int line, shown;
    struct wire_header header;
    uint8_t *value; /* may hold a key */
    size_t got;
    struct call_answer answer;
    struct buf output;
};

bool call_begin(int line, struct user *user, struct error *error)
{
    struct daemon_call *call =
        atomic_load(&user->calls) < user->daemon->calls_max ? malloc(sizeof *call) : NULL;
    if (!call)
        return fail(error, CHECK_LIMIT, "user %u has %zu calls under way", user->uid,
                    atomic_load(&user->calls));
    *call = (struct daemon_call){.payer = user, .line = line, .shown = -1, .answer.fd = -1};
    atomic_fetch_add(&user->calls, 1);
    if (user_post(user, &call->link))
        return true;
    call->line = -1;
    call_drop(&call->link);
    return fail(error, CHECK_INTERNAL, "user %u cannot be served", user->uid);
}

void call_drop(struct list *link)
{
    struct daemon_call *call = CONTAINER_OF(link, struct daemon_call, link);
    const int fds[] = {call->line, call->shown, call->answer.fd};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    OPENSSL_clear_free(call->value, call->header.length);
    buf_clear(&call->answer.value);
    buf_clear(&call->output);
    atomic_fetch_sub(&call->payer->calls, 1);
    free(call);
}

static void leave_thread(struct daemon_call *call)
{
    edge_forget(&call->edge);
    deadline_clear(&call->deadline);
    resident_leave(&call->resident);
    task_cancel(&call->task);
}

static void end(struct resident *resident)
{
    struct daemon_call *call = CONTAINER_OF(resident, struct daemon_call, resident);
    leave_thread(call);
    call_drop(&call->link);
}

static enum io outcome(ssize_t result)
{
    return result > 0 ? IO_OK : result < 0 && errno == EAGAIN ? IO_WAIT : IO_END;
}

static enum io read_exactly(struct daemon_call *call, void *into, size_t len)
{
    while (call->got < len) {
        ssize_t got =
            wire_receive(call->line, (uint8_t *)into + call->got, len - call->got, &call->shown);
        if (got <= 0)
            return outcome(got);
        call->got += (size_t)got;
    }
    call->got = 0;
    return IO_OK;
}

static enum io reply(struct daemon_call *call, int number)
{
    struct span value = number ? span_of(NULL, 0) : buf_span(&call->answer.value);
    struct wire_header header = {WIRE_VERSION, call->header.type, (uint32_t)number,
                                 (uint32_t)value.len};
    buf_put(&call->output, span_of(&header, sizeof header));
    buf_put(&call->output, value);
    call->state = SENDING;
    return call->output.failed || call->answer.value.failed ? IO_END : IO_OK;
}

static enum io read_header(struct daemon_call *call)
{
    enum io result = read_exactly(call, &call->header, sizeof call->header);
    if (result != IO_OK)
        return result;
    struct error error;
    int number = query_check_header(&call->header, &error);
    if (number) {
        log_report(&(struct report){.error = &error}, false);
        return reply(call, number);
    }
    if (call->header.length && !(call->value = OPENSSL_malloc(call->header.length)))
        return reply(call, ENOMEM);
    call->state = READING_VALUE;
    return IO_OK;
}

/* IO_FAILED if the call has gone to another user's thread. That is how a server that has dropped
 * its privileges goes on using its sockets. */
static enum io answer(struct daemon_call *call)
{
    struct user *owner = call->server;
    struct tls_socket *socket = tls_socket_find(call->shown, &owner);
    if (owner != call->server) {
        leave_thread(call);
        if (!user_post(owner, &call->link))
            call_drop(&call->link);
        return IO_FAILED;
    }
    struct span value = span_of(call->value, call->header.length);
    return reply(call, call->header.type == CALL_OPEN && !socket
                           ? answer_open(owner, call->line, &call->shown, &call->header, value,
                                         &call->answer)
                           : answer_call(socket, &call->header, value, &call->answer));
}

static enum io send_answer(struct daemon_call *call)
{
    struct span bytes = buf_span(&call->output);
    ssize_t sent = wire_send(call->line, bytes.data, bytes.len, call->answer.fd);
    if (sent <= 0)
        return outcome(sent);
    buf_consume(&call->output, (size_t)sent);
    if (call->answer.fd >= 0)
        close(call->answer.fd);
    call->answer.fd = -1;
    if (!buf_len(&call->output))
        call->state = AWAITING_HANG_UP;
    return IO_OK;
}

/* A caller can shut its line down and leave the answer unread. A freed buffer still counts as one
 * byte while the kernel wakes us. */
static bool is_taken(const struct daemon_call *call)
{
    int unread;
    return ioctl(call->line, SIOCOUTQ, &unread) < 0 || unread <= 1;
}

static enum io step(struct daemon_call *call)
{
    enum io result;
    switch (call->state) {
    case READING_HEADER:
        return read_header(call);
    case READING_VALUE:
        if ((result = read_exactly(call, call->value, call->header.length)) == IO_OK)
            call->state = ANSWERING;
        return result;
    case ANSWERING:
        return answer(call);
    case SENDING:
        return send_answer(call);
    default:
        /* Our copy would keep the program's end open after the program has closed it. */
        if (call->shown >= 0)
            close(call->shown);
        call->shown = -1;
        deadline_clear(&call->deadline);
        return call->edge.seen & EPOLLHUP && is_taken(call) ? IO_END : IO_WAIT;
    }
}

static void run(struct task *task)
{
    struct daemon_call *call = CONTAINER_OF(task, struct daemon_call, task);
    enum io result;
    do
        result = step(call);
    while (result == IO_OK);
    if (result == IO_END || (result == IO_WAIT && call->deadline.passed))
        end(&call->resident);
}

void call_serve(struct list *link, struct user *user)
{
    struct daemon_call *call = CONTAINER_OF(link, struct daemon_call, link);
    call->server = user;
    call->task.run = run;
    resident_join(&call->resident, end);
    deadline_set(&call->deadline, &call->task, CALL_MS);
    if (edge_watch(&call->edge, call->line, &call->task))
        task_wake(&call->task);
    else
        end(&call->resident);
}
